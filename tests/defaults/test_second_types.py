"""Codes among whole numbers, and categories whose words a model should read."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.defaults.test_defaults import serve, settled
from tests.defaults.test_tables import init
from tidegate.columns.number import codes
from tidegate.columns.text.read import shared_parts
from tidegate.config import Feature

ROWS = 4000


def coded(random, values, rows=ROWS, is_even=False):
    """Each value has a frequency and an effect of its own."""
    shares = np.ones(len(values)) if is_even else random.lognormal(0, 1, len(values))
    places = random.choice(len(values), rows, p=shares / shares.sum())
    return np.asarray(values)[places], random.normal(size=len(values))[places]


def measured(numbers, effect=lambda scores: scores):
    return numbers, 2 * effect((numbers - numbers.mean()) / numbers.std())


def heaped(random):
    hours = random.normal(40, 10, ROWS)
    return np.where(random.random(ROWS) < 0.6, (hours / 5).round() * 5, hours.round())


COLUMNS = {
    "managers": ("x", lambda r: coded(r, range(5000, 5200)), True),
    "postcodes": ("x", lambda r: coded(r, 98000 + r.choice(120, 80, replace=False)), True),
    "a few departments": ("dept", lambda r: coded(r, range(1, 26)), True),
    "the levels of a scale": ("grade_num", lambda r: coded(r, range(1, 26)), False),
    "a count, by its name": ("NumberofShops", lambda r: coded(r, range(1, 200)), None),
    "scattered products": ("x", lambda r: coded(r, r.choice(10**6, 100)), False),
    "equally common": ("x", lambda r: coded(r, range(100), is_even=True), False),
    "ages": ("x", lambda r: measured(r.integers(18, 80, ROWS), np.square), None),
    "counts": ("x", lambda r: measured(r.negative_binomial(2, 0.1, ROWS)), None),
    "counts, named like codes": ("store", lambda r: measured(r.poisson(30, ROWS)), None),
    "a cycle": ("x", lambda r: measured(r.integers(0, 24, ROWS), lambda x: np.sin(2 * x)), None),
    "a step": ("x", lambda r: measured(r.integers(0, 15, ROWS), np.sign), None),
    "rounded answers": ("x", lambda r: measured(heaped(r)), None),
    "pixels": ("x", lambda r: measured(r.normal(100, 150, ROWS).clip(0, 255).round()), None),
    "ratings": ("x", lambda r: coded(r, range(1, 11)), None),
    "years": ("x", lambda r: coded(r, range(1960, 2020)), None),
    "list prices": ("x", lambda r: coded(r, range(99, 5000, 100)), None),
    "named as counts": ("num_product", lambda r: coded(r, range(50)), None),
}


@pytest.mark.parametrize("has_classes", [False, True])
@pytest.mark.parametrize("case", COLUMNS)
def test_codes_are_told_from_quantities(case, has_classes):
    name, make, is_sure = COLUMNS[case]
    for random in map(np.random.default_rng, range(10)):
        numbers, effect = make(random)
        label = effect + random.normal(size=ROWS)
        targets = (label > 1) * 1.0 if has_classes else label.argsort().argsort() / ROWS
        found = codes.evidence(name, numbers.astype(np.int64), targets[:, np.newaxis])
        assert (found and found.is_sure) is is_sure


RANKS, TRADES = ["Senior", "Junior", "Chief", "Acting"], "tax road park fire water port law rail"
TITLES = [f"{r} {t} {job}" for r in RANKS for t in TRADES.split() for job in ("clerk", "officer")]
TOWNS = "Aberdeen Bristol Cardiff Dundee Exeter Falkirk Glasgow Halifax Ipswich Jarrow".split()  # noqa: SIM905


@pytest.mark.parametrize(
    ("name", "values", "parts"),
    [
        ("x", TITLES, "words"),
        ("x", [f"{n} {town} {way}" for n, town in enumerate(TOWNS) for way in RANKS], "words"),
        ("x", [*TOWNS, *map(str.upper, TOWNS), *(t[:2] + t[3:] for t in TOWNS)], "spellings"),
        ("x", [*TOWNS, *RANKS, *TRADES.split()], None),
        ("x", [f"Store {n}" for n in range(100)], None),
        ("x", [f"{town} {n}" for town in TOWNS for n in range(9)], None),
        ("customer name", TITLES, None),
    ],
)
def test_what_the_values_of_a_category_share(name, values, parts):
    assert shared_parts(name, pa.array(values)) == parts


def staff(rows=1500, **columns):
    random = np.random.default_rng(0)
    boss, of_boss = coded(random, range(7000, 7060), rows)
    unit, of_unit = coded(random, random.choice(10**5, 40), rows)
    table = {"boss": boss, "unit": unit, "title": coded(random, TITLES, rows)[0]}
    table |= {"zip": random.integers(10000, 10030, rows), "x": random.integers(18, 70, rows)}
    label = of_boss + of_unit + table["x"] / 20 + random.normal(size=rows)
    return pd.DataFrame({**table, "label": label.round(3), **columns})


def read_as(config):
    return {name: (each.type, each.also) for name, each in config.features.items()}


def test_init_writes_each_second_type_with_its_reason(tmp_path):
    draft, config = init(tmp_path, staff().to_csv(index=False), label="label")
    assert read_as(config) == {
        "boss": ("category", "number"),
        "unit": ("number", "category"),
        "title": ("category", "text"),
        "zip": ("category", "number"),
        "x": ("number", None),
    }
    assert "boss: {type: category, also: number}  # codes: neighbouring" in draft.text
    assert "unit: {type: number, also: category}  # perhaps codes" in draft.text
    assert "title: {type: category, also: text}  # its rare values share words" in draft.text


def test_a_setting_outranks_the_guess(tmp_path):
    edits = ["features.boss.monotone=increasing", "features.title=category"]
    _, config = init(tmp_path, staff().to_csv(index=False), label="label", overrides=edits)
    found = read_as(config)
    assert (found["boss"], found["title"]) == (("number", None), ("category", None))
    assert Feature(type="number", also="number") == Feature(type="number")


def test_what_only_stands_for_another_column_stays_a_number(tmp_path):
    table = staff()
    table["site"] = [f"s{n * 7919 % 10007}" for n in table.unit]
    _, config = init(tmp_path, table.to_csv(index=False), label="label")
    assert read_as(config)["unit"] == ("number", None)


def test_codes_may_have_any_name_beside_an_entity(tmp_path):
    table = staff(patient_id=np.repeat(range(500), 3)).rename(columns={"unit": "self"})
    _, config = init(tmp_path, table.to_csv(index=False), label="label")
    assert read_as(config)["self"] == ("number", "category")


def test_a_number_that_each_person_repeats_counts_once(tmp_path):
    random, person = np.random.default_rng(0), np.repeat(range(600), 5)
    label = random.normal(size=600)[person] + random.normal(size=3000) / 2
    columns = {"patient_id": person, "x": random.integers(101, 160, 600)[person], "label": label}
    _, config = init(tmp_path, pd.DataFrame(columns).to_csv(index=False), label="label")
    assert read_as(config) == {"x": ("number", None)}


@pytest.mark.parametrize("types", [("number", "category"), ("category", "number")])
def test_clients_keep_their_types_when_the_features_are_inferred_again(types, tmp_path):
    staff().to_csv(source := tmp_path / "t.csv", index=False)
    job = settled(source, f"features={{boss: {types[0]}, unit: {types[0]}}}")
    serve(job, columns=job.config.columns)
    found = read_as(settled(source, accept_data_changes=True).config)
    assert found["boss"] == found["unit"] == types


@pytest.mark.parametrize(
    "settings",
    [
        {"type": "number", "also": "text"},
        {"type": "date", "also": "category"},
        {"type": "category", "also": "text", "hash": 9},
        {"type": "number", "also": "category", "monotone": "increasing"},
    ],
)
def test_a_second_type_that_cannot_work_is_refused(settings):
    with pytest.raises(ValueError, match="`also`"):
        Feature(**settings)
