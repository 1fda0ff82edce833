"""What people leave in and around a CSV's header, and quotes that swallow rows."""

import pandas as pd
import pytest

from tests.sources.bench import check, inferred_features, to_score, write
from tidegate.config import Data

TYPES = {"size": "number", "colour": "category"}
FRAME = pd.DataFrame(
    {
        "size": [n * 1.5 for n in range(60)],
        "colour": ["red", "blue", "green"] * 20,
        "churn": ["a", "b"] * 30,
    }
)
HEADER, BODY = FRAME.to_csv(index=False).split("\n", 1)


@pytest.mark.parametrize("index", [[n * 7 for n in range(60)], [n % 4 for n in range(60)]])
@pytest.mark.parametrize(
    "save",
    [
        lambda frame, path: frame.to_csv(path),
        lambda frame, path: frame.to_csv(path, index_label="Unnamed: 0"),
        lambda frame, path: frame.to_parquet(path),
    ],
)
def test_an_index_is_no_feature(index, save, tmp_path):
    save(FRAME.set_axis(index), path := tmp_path / "table")
    assert list(inferred_features(Data(train=str(path), label="churn"))) == list(TYPES)


@pytest.mark.parametrize("label", ["churn", None])
@pytest.mark.parametrize("separator", [" ", "\t", ","])
def test_the_row_names_of_r_are_set_aside(separator, label, tmp_path):
    path = write(tmp_path, FRAME.to_csv(index_label=False, sep=separator))
    found = inferred_features(Data(train=path, label=label))
    assert [name for name in found if name != "churn"] == list(TYPES)
    assert to_score(path, TYPES) == FRAME[list(TYPES)].to_dict("list")


@pytest.mark.parametrize(
    "extra", [",Answer,Answer\n", "cm,-,-\n", "How big?,Which colour?,Will you stay?\nQ1,Q2,Q3\n"]
)
def test_a_second_header_is_skipped_and_said(extra, tmp_path):
    found = check(write(tmp_path, f"{HEADER}\n{extra}{BODY}"), TYPES)
    assert found.labels == {"a": 30, "b": 30}
    assert "line 2 as a second header" in found.warnings[0]


@pytest.mark.parametrize("row", ["7,pink,rare\n", ",pink,a\n", ",,rare\n"])
def test_a_first_row_that_is_merely_unusual_is_kept(row, tmp_path):
    assert check(write(tmp_path, f"{HEADER}\n{row}{BODY}"), TYPES).rows["train"] == 61


def test_lone_quotes_that_swallow_rows_are_named(tmp_path):
    parts = ['"' if n in (10, 30) else "pipe" for n in range(60)]
    rows = "".join(f"{part},{n},{'ab'[n % 2]}\n" for n, part in enumerate(parts))
    found = check(write(tmp_path, f"colour,size,churn\n{rows}"), TYPES)
    assert "a quote on line 12 is closed on line 32" in found.warnings[0]
