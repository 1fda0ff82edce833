import numpy as np
import pandas as pd
import pytest

from tests.evaluation.gate.simulated import answers, classes_of, probabilities
from tidegate.config.gate import Slicing
from tidegate.evaluation import slices


def score(columns, stored=None, **settings):
    """Each column arrives in two parts, as from two shards."""
    size = len(next(iter(columns.values())))
    actual = np.arange(size) % 2
    classes = classes_of(actual, "ab")
    given = answers(classes, actual, probabilities(actual, 2, 1))
    kept = {}
    for name, values in columns.items():
        is_text = isinstance(values[0], str)
        array = np.array([v.encode() for v in values], object) if is_text else np.float32(values)
        kept[name] = slices.join([slices.keep(part) for part in np.array_split(array, 2)]), stored
    slicing = Slicing(by=tuple(columns), **settings)
    return slices.tabulate(slicing, kept, given, None, classes), given


def test_a_pair_of_columns_equals_a_group_by():
    random = np.random.default_rng(0)
    columns = {"shop": random.choice(list("pqrs"), 500), "day": random.choice(list("xyz"), 500)}
    table, given = score(columns)

    groups = pd.DataFrame({**columns, "right": given.correct}).groupby(["shop", "day"]).right
    assert {part.values: part.size for part in table.slices} == groups.size().to_dict()
    assert {p.values: p.metrics["accuracy"] for p in table.slices} == groups.mean().to_dict()


@pytest.mark.parametrize(
    ("values", "settings", "sizes"),
    [
        ([10, 2, 2, np.nan], {}, {"2": 2, "10": 1, "(missing)": 1}),
        ([np.nan, np.nan], {}, {"(missing)": 2}),
        (
            range(100),
            {},
            {"under 25": 25, "25 to under 50": 25, "50 to under 75": 25, "75 and over": 25},
        ),
        ([0] * 80 + list(range(5, 25)), {}, {"under 5": 80, "5 and over": 20}),
        ([0.6, 0.7, 0.8], {"buckets": {"x": [0.7]}}, {"under 0.7": 1, "0.7 and over": 2}),
        (
            ["$1", "2,5", "n/a"],
            {"buckets": {"x": [2]}},
            {"under 2": 1, "2 and over": 1, "(missing)": 1},
        ),
        ([" a", "a", "?", ""], {}, {"(missing)": 2, "a": 2}),
        (["NA", "DE"], {"stored": "category"}, {"DE": 1, "NA": 1}),
        (
            ["2024-03-09", "2024-03-31T10:00:00", "2023-12-01"],
            {"stored": "date"},
            {"2023-12": 1, "2024-03": 2},
        ),
    ],
)
def test_values_fall_into_slices_in_order(values, settings, sizes):
    table, _ = score({"x": list(values)}, **settings)
    assert [(part.values[0], part.size) for part in table.slices] == list(sizes.items())


def test_thousands_of_tiny_slices_are_counted_and_not_listed():
    table, _ = score({"id": [*map(str, range(2000)), *["common"] * 30]})
    assert [part.values for part in table.slices] == [("common",)] and table.unlisted == 2000
