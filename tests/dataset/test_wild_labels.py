"""A wild label is named by its row, and a long tail is not taken for one."""

import numpy as np
import pytest

from tests.sources.bench import as_csv, check, people, write
from tidegate.dataset.wild_labels import Extremes


def wild(labels):
    parts = np.array_split(np.arange(len(labels)), 3)
    each = (Extremes.of(labels[rows], lambda row, rows=rows: f"row {rows[row]}") for rows in parts)
    return [(found.place, found.value, found.rows) for found in sum(each, Extremes()).wild()]


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({700: 999_999_999}, [("row 700", 999_999_999, 1)]),
        ({3: -9999}, [("row 3", -9999, 1)]),
        (dict.fromkeys(range(40, 1500, 50), 99_999), [("row 40", 99_999, 30)]),
        ({5: 1e6, 900: -1e30, 901: np.nan}, [("row 900", -1e30, 1), ("row 5", 1e6, 1)]),
        ({700: 250}, []),
    ],
)
def test_each_wild_value_is_named_with_its_first_row(changes, named):
    labels = np.random.default_rng(0).normal(100, 10, 1500)
    labels[list(changes)] = list(changes.values())
    assert wild(labels) == named


@pytest.mark.parametrize(
    "draw",
    [
        lambda random: random.pareto(1, 600),
        lambda random: random.standard_cauchy(600),
        lambda random: random.lognormal(0, 3, 600),
        lambda random: random.lognormal(7, 1.5, 600) * (random.random(600) < 0.02),
        lambda random: random.poisson(0.02, 600).astype(float),
    ],
)
def test_a_long_tail_is_no_fault(draw):
    random = np.random.default_rng(0)
    assert sum(bool(wild(draw(random))) for _ in range(200)) <= 1


def test_check_names_the_line(tmp_path):
    rows = [row | {"churn": 50 + n % 17} for n, row in enumerate(people(200))]
    rows[120]["churn"] = 999_999_999
    text = as_csv(rows)
    found = check(write(tmp_path, text), task="regression")
    line = text[: text.index("999999999")].count("\n") + 1
    said = f'line {line}, column "churn": the label 999999999 would outweigh all others'
    assert f"{said}, which run from 50 to 66." in " ".join(found.warnings)
