"""JSON keeps its types, and a bad row is named."""

import gzip
import json
import random

import pandas as pd
import pytest

from tests.sources.bench import check, inferred_features, to_score, write
from tidegate.config import Data
from tidegate.errors import InputError
from tidegate.sources import table_files
from tidegate.sources.formats import json_rows


def lines(rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def test_nested_objects_are_dotted_columns_and_a_key_may_come_late(tmp_path):
    rows = [{"n": n, "user": None, "zip": f"1000{n % 3}"} for n in range(30)]
    rows += [{"user": {"age": n / 2, "home": {"city": "ab"[n % 2]}}} for n in range(30)]
    path = write(tmp_path, gzip.compress(lines(rows).encode()))
    found = inferred_features(Data(train=path, key="n"))
    assert {name: feature.type for name, feature in found.items()} == {
        "zip": "category",
        "user.age": "number",
        "user.home.city": "category",
    }


NUMBERS = [(1.234, 1.234), (7, 7), ("1,5", 1.5), (None, None), (float("nan"), None), ("NA", None)]
CATEGORIES = [(3.0, "3"), (2**63 + 1, str(2**63 + 1)), (True, "true"), ("é\n", "é"), ([1], "[1]")]


@pytest.mark.parametrize("seed", range(5))
def test_a_cell_is_read_by_its_own_type_in_any_block(seed, tmp_path, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(table_files, "BLOCK_BYTES", rng.choice([32, 100, 1 << 20]))
    numbers, categories = rng.choices(NUMBERS, k=40), rng.choices(CATEGORIES, k=40)
    rows = [{"x": x, "c": c} for (x, _), (c, _) in zip(numbers, categories, strict=True)]
    found = to_score(write(tmp_path, lines(rows)), {"x": "number", "c": "category"}, decimal=",")
    assert found == {"x": [x for _, x in numbers], "c": [c for _, c in categories]}


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ('{"x": 1, "churn": ', ": this is not JSON"),
        ("[1, 2]", ": this is not an object"),
        ('{"x": "forty", "churn": "a"}', ', column "x": "forty" is not a number'),
        ('{"a": {"b": 1}, "a.b": 2}', ': it has "a.b" twice'),
        ('{"x": 1, "churn": "\\ud83d"}', ": it has an escape that is no character"),
        ('{"a":' * 40 + "1" + "}" * 40, ": objects are nested more than 32 deep"),
        ("[" * 100_000, ": objects are nested more than 32 deep"),
    ],
    ids=range(7),
)
def test_a_bad_line_is_named_and_may_be_set_aside(line, problem, tmp_path):
    good = lines({"x": n, "churn": "ab"[n % 2]} for n in range(50))
    path = write(tmp_path, f"{good}\n{line}\n")
    with pytest.raises(InputError, match=f"line 52{problem}"):
        check(path, {"x": "number"})
    assert check(path, {"x": "number"}, max_bad_rows=1).rows["train"] == 50


def test_one_object_over_many_lines_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"(?s)line 1: .*one object on one line"):
        check(write(tmp_path, json.dumps({"x": 1, "churn": "a"}, indent=1)))


@pytest.mark.parametrize("seed", range(6))
def test_an_array_gives_what_its_lines_do(seed, tmp_path, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(json_rows, "_CHUNK_BYTES", rng.choice([1, 7, 1 << 20]))
    texts = [*(cell for cell, _ in CATEGORIES), "]", '",{', "[{"]
    rows = [{"x": rng.choice(NUMBERS)[0], "c": {"d": rng.choice(texts)}} for _ in range(30)]
    array = json.dumps(rows, indent=rng.choice([None, 2]), ensure_ascii=False)
    content = rng.choice([bytes, gzip.compress])(array.encode(rng.choice(["utf-8", "utf-8-sig"])))
    types = {"x": "number", "c.d": "category"}
    expected = to_score(write(tmp_path, lines(rows)), types, decimal=",")
    assert to_score(write(tmp_path, content, "array.json"), types, decimal=",") == expected


@pytest.mark.parametrize(
    ("ending", "problem"),
    [
        ("", "row 2: .* cut off"),
        (', {"x": 2', "row 2: this is not JSON"),
        (' {"x": 2}]', "row 2: this is not JSON"),
        (", 7]", "row 2: this is not an object"),
        (', {"x": "a"}]', 'row 2, column "x"'),
    ],
)
def test_a_bad_array_names_its_row(ending, problem, tmp_path):
    with pytest.raises(InputError, match=problem):
        to_score(write(tmp_path, '[{"x": 1}' + ending), {"x": "number"})


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
def test_a_table_in_one_object_is_told_how_to_be_written(orient, tmp_path):
    path = write(tmp_path, pd.DataFrame({"x": [1, 2], "churn": ["a", "b"]}).to_json(orient=orient))
    with pytest.raises(InputError, match='orient="records"'):
        check(path)


def test_a_key_in_another_case_is_the_same_column_unless_a_row_has_both(tmp_path):
    rows = [{"body mass": 1, "a": 2, "A": 3}, {"Body_Mass": 4, "A": 5}, {"BODY-MASS": 6, "a": 7}]
    found = to_score(write(tmp_path, lines(rows)), dict.fromkeys(rows[0], "number"))
    assert found == {"body mass": [1, 4, 6], "a": [2, None, 7], "A": [3, 5, None]}


@pytest.mark.parametrize("around", ["// exported [today], {{}}\n{}", "```json\n{}\n```\n"])
@pytest.mark.parametrize("rows", ['{"x": 1}\n{"x": 2}', '[{"x": 1}, {"x": 2},\n]'])
def test_a_comment_or_a_fence_is_no_row(rows, around, tmp_path):
    assert to_score(write(tmp_path, around.format(rows)), {"x": "number"}) == {"x": [1, 2]}
