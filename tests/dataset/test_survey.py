"""What `check` says of a table."""

import pandas as pd
import pytest

from tests.sources.bench import TYPES, as_csv, check, people, write
from tidegate.config import Config, loading
from tidegate.dataset import survey
from tidegate.sources import table_files


@pytest.mark.parametrize("types", [TYPES, {}])
def test_the_figures_are_those_of_pandas(types, tmp_path, monkeypatch):
    monkeypatch.setattr(table_files, "BLOCK_BYTES", 1000)
    frame = pd.DataFrame(people(200))
    held_out = write(tmp_path, as_csv(people(7)), "eval.csv")
    found = check(write(tmp_path, as_csv(people(200))), types, eval=held_out)
    assert found.rows == {"train": 200, "eval": 7}
    assert found.labels == frame["churn"].value_counts().to_dict()
    assert {column.name: column.type for column in found.columns} == TYPES
    for column in found.columns:
        values = frame[column.name]
        assert (column.missing, column.distinct) == (values.isna().sum(), values.nunique())
        assert column.mean == (pytest.approx(values.mean()) if column.type == "number" else None)


def test_census_has_its_published_counts():
    found = survey.survey(loading.load("census"))
    assert found.rows == {"train": 32_561, "eval": 16_281}
    missing = {column.name: column.missing for column in found.columns if column.missing}
    assert missing == {"workclass": 1836, "occupation": 1843, "native_country": 583}


def test_very_many_distinct_values_are_estimated(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "_KEPT_HASHES", 0)
    monkeypatch.setattr(table_files, "BLOCK_BYTES", 50_000)
    rows = "".join(f"{n // 2},{n % 2}\n" for n in range(30_000))
    found = check(write(tmp_path, f"x,churn\n{rows}"), {"x": "number"})
    assert found.columns[0].distinct == pytest.approx(15_000, rel=0.07)
    assert "estimates" in found.warnings[-1]


def test_a_column_that_inference_sets_aside_is_named(tmp_path):
    rows = "".join(f"{45_000 + n},{n % 7},{n % 2}\n" for n in range(50))
    path = write(tmp_path, f"since,x,churn\n{rows}")
    assert check(path, {}).warnings == ('"since" is set aside: it numbers the rows.',)
    assert check(path, {"x": "number"}).warnings == ()


def test_warnings(tmp_path):
    rows = [
        {
            "same": "a",
            "sparse": "" if n % 4 else str(n),
            "town": "rome" if n == 7 else "Rome",
            "id": f"k{n}",
            "churn": "yes" if n % 20 == 0 else "no",
        }
        for n in range(100)
    ]
    held_out = write(tmp_path, as_csv([{**rows[0], "churn": "maybe"}]), "eval.csv")
    types = {"same": "category", "sparse": "number", "town": "category", "id": "category"}
    data = {"train": str(write(tmp_path, as_csv(rows))), "eval": str(held_out), "label": "churn"}
    config = Config(name="test", data=data, features=types, gate={"metric": "accuracy"})
    said = "\n".join(survey.survey(config).warnings)
    for expected in (
        '95.0% of the rows are "no"',
        'Fewer than 10 rows have class "yes"',
        'data.eval has class "maybe"',
        '"same" has the same value',
        '"sparse" is missing in 75%',
        '"town" has both "Rome" and "rome"',
        '"id" differs in nearly every row',
    ):
        assert expected in said
