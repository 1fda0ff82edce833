"""The Beam jobs, and the examples that they write."""

import json
from collections import Counter

import apache_beam as beam
import pytest
import tensorflow as tf
from tfx.components.example_gen.csv_example_gen import executor as stock

from tests.sources.bench import TYPES, as_csv, people, write
from tidegate.config import Data, loading
from tidegate.config.features import raw_columns
from tidegate.dataset import shards
from tidegate.dataset.new_data import InputSettings
from tidegate.dataset.writing import SET_ASIDE_ROWS, ExampleSettings, write_examples, write_input
from tidegate.errors import InputError
from tidegate.records import seen_rows
from tidegate.records.dataset import GROUP, SPLITS, Column, Dataset
from tidegate.records.manifest import Manifest

pytestmark = pytest.mark.slow


def pipelines():
    return beam.Pipeline(argv=["--runner=FnApiRunner", "--sdk_container_image=unused"])


def ingest(data, types, examples):
    columns = [Column(name=name, type=type_) for name, type_ in types.items()]
    return write_examples(ExampleSettings(data=data, columns=columns), examples, pipelines)


def records(dataset, folder, split):
    paths = dataset.shards(str(folder), split)
    return [record for path in paths for batch in shards.read(path) for record in batch]


def canonical(record):
    example = tf.train.Example.FromString(record)
    for feature in example.features.feature.values():
        # Stock writes a missing number as an empty list, to which Transform gives no default.
        if feature.HasField("float_list") and not feature.float_list.value:
            feature.Clear()
    return example.SerializeToString(deterministic=True)


def test_the_examples_equal_those_of_stock_csv_example_gen(tmp_path):
    # The stock component stores whole numbers as int64, and cannot tell a code from a number.
    rows = [
        {**row, "age": row["age"] and row["age"] + 0.5, "zip": f"z{row['zip']}"} for row in people()
    ]
    path = write(tmp_path, as_csv([row for row in rows if "\n" not in row["name"]]))
    with pipelines() as pipeline:
        _ = (
            pipeline
            | stock._CsvToExample({"input_base": str(tmp_path)}, "people.csv")
            | beam.Map(lambda example: example.SerializeToString())
            | beam.io.WriteToTFRecord(str(tmp_path / "stock"), shard_name_template="")
        )
    (expected,) = shards.read(str(tmp_path / "stock"))

    dataset = ingest(Data(train=path, label="churn"), TYPES, str(tmp_path / "own"))
    found = [record for split in SPLITS for record in records(dataset, tmp_path / "own", split)]
    assert len(found) > 40
    assert sorted(map(canonical, found)) == sorted(map(canonical, expected))


def test_census_has_its_published_counts(tmp_path):
    config = loading.load("census")
    dataset = ingest(config.data, raw_columns(config.features), str(tmp_path))
    given = Counter(dataset.counts["train"]) + Counter(dataset.counts["validation"])
    assert given == {"<=50K": 24_720, ">50K": 7_841}
    assert dataset.counts["eval"] == {"<=50K": 12_435, ">50K": 3_846}
    assert dataset.positive == ">50K"
    assert all(len(records(dataset, tmp_path, split)) == dataset.size(split) for split in SPLITS)
    folders = {f"{kind}-{split}" for kind in ("Split", "Arrow", "Ids") for split in SPLITS}
    assert {path.name for path in tmp_path.iterdir()} == {*folders, "dataset.json"}


def test_bad_rows_are_set_aside_in_a_file(tmp_path):
    path = write(tmp_path, "x,churn\nforty,0\n" + "".join(f"{n},{n % 2}\n" for n in range(50)))
    data = Data(train=path, label="churn", max_bad_rows=1)
    dataset = ingest(data, {"x": "number"}, str(tmp_path / "out"))
    row = json.loads((tmp_path / "out" / SET_ASIDE_ROWS).read_text())
    assert (row["path"], row["line"], row["text"]) == (path, 2, "forty,0")
    assert sum(map(dataset.size, SPLITS)) == 50
    assert dataset.warnings[-1].startswith("1 bad row set aside in")


@pytest.mark.parametrize(
    ("content", "problem"), [("", "the file is empty"), ("x;churn\n1,234;no\n", "could be")]
)
def test_a_problem_that_a_worker_finds_is_raised_as_it_is(content, problem, tmp_path):
    train, held_out = write(tmp_path, "x,churn\n1,no\n"), write(tmp_path, content, "eval.csv")
    data = Data(train=train, eval=held_out, label="churn")
    with pytest.raises(InputError, match=f"^{held_out}.*{problem}"):
        ingest(data, {"x": "number"}, str(tmp_path / "out"))


def test_an_eval_files_weights_are_stored_as_numbers(tmp_path):
    train = write(tmp_path, "x,w,churn\n" + "".join(f"{n},1,{n % 2}\n" for n in range(50)))
    held_out = write(tmp_path, "x,W,churn\n1,2.5,0\n2,,1\n", "eval.csv")
    data = Data(train=train, eval=held_out, label="churn", weight="w")
    dataset = ingest(data, {"x": "number"}, str(tmp_path / "out"))
    stored = map(tf.train.Example.FromString, records(dataset, tmp_path / "out", "eval"))
    assert sorted(list(row.features.feature["w"].float_list.value) for row in stored) == [[], [2.5]]


def values_of(dataset, folder, split, name):
    stored = map(tf.train.Example.FromString, records(dataset, folder, split))
    return [row.features.feature[name].float_list.value[0] for row in stored]


def test_ids_lie_in_the_order_of_the_records_and_groups_are_marked(tmp_path):
    path = write(
        tmp_path, "x,shop,churn\n" + "".join(f"{n % 90},s{n % 30},{n % 2}\n" for n in range(400))
    )
    out = tmp_path / "out"
    dataset = ingest(Data(train=path, label="churn", split_by="shop"), {"x": "number"}, str(out))
    assert (dataset.grouped, dataset.by_time, dataset.id_columns) == (True, False, ("shop", "x"))
    for split in SPLITS:
        (ids,), xs = seen_rows.read_ids(str(out), [split]), values_of(dataset, out, split, "x")
        assert len(set(zip(ids, xs, strict=True))) == len(set(ids)) == len(set(xs))
    shops = [x % 30 for x in values_of(dataset, out, "train", "x")]
    groups = values_of(dataset, out, "train", GROUP)
    assert len(set(zip(shops, groups, strict=True))) == len(set(shops)) == len(set(groups))


def test_a_window_is_found_on_the_workers(tmp_path):
    rows = "".join(f"{n},2024-03-{1 + n // 10:02},{n % 2}\n" for n in range(300))
    path = write(tmp_path, f"x,day,churn\n{rows}")
    data = Data(train=path, label="churn", split_by="day", window="10d")
    dataset = ingest(data, {"x": "number"}, str(tmp_path / "out"))
    assert sum(map(dataset.size, SPLITS)) == 100
    assert (dataset.dates.first[:10], dataset.dates.last[:10]) == ("2024-03-21", "2024-03-30")


def test_the_monitors_input_may_have_parts_without_rows(tmp_path):
    text, served = as_csv(people()), str(tmp_path / "serving/1")
    for number, content in enumerate(["", text.partition("\n")[0], text]):
        write(tmp_path, content, f"new/part-0000{number}.csv")
    columns = [Column(name="pay", type="number")]
    Manifest(kind="table", classes=("no", "yes"), columns=columns, tensors={}).save(served)
    settings = InputSettings(source=str(tmp_path / "new"), data=Data(train="x", label="churn"))
    write_input(settings, served, examples := str(tmp_path / "examples"), pipelines)
    found = Dataset.load(examples)
    assert found.counts["eval"] == Counter(row["churn"] for row in people())
    assert not found.warnings


def test_an_inputs_label_cannot_be_a_feature_of_the_version(tmp_path):
    columns = [Column(name="pay", type="number")]
    Manifest(kind="table", classes=("no", "yes"), columns=columns, tensors={}).save(str(tmp_path))
    settings = InputSettings(source="new.csv", data=Data(train="x", label="pay"))
    with pytest.raises(InputError, match='"pay", which the version in service reads as a feature'):
        write_input(settings, str(tmp_path), str(tmp_path / "examples"), pipelines)
