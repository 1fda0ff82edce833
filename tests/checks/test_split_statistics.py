import apache_beam as beam
import numpy as np
import pytest
from google.protobuf import text_format
from tfx.types import artifact_utils, standard_artifacts
from tfx_bsl.public import tfxio

from tests.components import made_up
from tidegate.checks import schemas, split_statistics
from tidegate.columns.profiles import profiles
from tidegate.dataset import shards
from tidegate.dataset.shards import decode

LOCAL = ["--runner=FnApiRunner", "--sdk_container_image=unused"]


def table(rows, seed):
    return made_up.people(rows, seed) | {
        "a/b": np.full(rows, np.nan),
        "größe": np.full(rows, None),
        "home.dest": np.resize([1.5, np.nan], rows),
        "id": np.arange(rows).astype(str),
        "weight": np.ones(rows),
    }


TRAIN = table(4500, seed=0)


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    tables = {"train": TRAIN, "validation": table(0, seed=1), "eval": table(300, seed=2)}
    dataset = made_up.write_examples(folder, tables, shard_rows=2000, key="id", weight="weight")
    return str(folder), dataset


@pytest.fixture(scope="module")
def statistics(examples, tmp_path_factory):
    uri = str(tmp_path_factory.mktemp("statistics"))
    with beam.Pipeline(argv=LOCAL) as pipeline:
        assert split_statistics.generate(pipeline, examples[0], uri) == ["train", "eval"]
    return split_statistics.load_all(uri)


def by_name(statistics):
    return {feature.path.step[0]: feature for feature in statistics.datasets[0].features}


def test_every_column_but_the_key_is_described_in_each_split_that_has_rows(statistics):
    assert list(statistics) == ["train", "eval"]
    assert set(by_name(statistics["train"])) == set(TRAIN) - {"id"}
    assert statistics["eval"].datasets[0].num_examples == 300


@pytest.mark.parametrize("name", ["age", "balance", "income", "gain", "children", "score"])
def test_percentiles_merged_from_shards_agree_with_numpy(statistics, name):
    values = TRAIN[name][~np.isnan(TRAIN[name])].astype("f4").astype(float)
    profile, nonzero = profiles(statistics["train"])[name], values[values != 0]
    exact = [np.mean(nonzero <= value) for value in profile.percentiles]
    assert profile.shares == pytest.approx(exact, abs=0.005)
    assert profile.stats.median in values
    assert np.mean(values < profile.stats.median) <= 0.505
    assert np.mean(values <= profile.stats.median) >= 0.495


@pytest.mark.slow
def test_the_statistics_equal_the_stock_executors(examples, statistics, tmp_path):
    from tfx.components.statistics_gen.executor import Executor

    source, target = standard_artifacts.Examples(), standard_artifacts.ExampleStatistics()
    source.uri, target.uri = examples[0], str(tmp_path)
    source.split_names = artifact_utils.encode_split_names(["train"])
    executor = Executor(Executor.Context(beam_pipeline_args=LOCAL))
    executor.Do({"examples": [source]}, {"statistics": [target]}, {})
    stock, ours = by_name(split_statistics.load(target.uri, "train")), by_name(statistics["train"])

    # Without a schema, the stock executor takes a column with no values for text.
    for name in set(ours) - {"a/b"}:
        kind = ours[name].WhichOneof("stats")
        mine, theirs = getattr(ours[name], kind), getattr(stock[name], kind)
        theirs.common_stats.ClearField("num_values_histogram")
        assert ours[name].type == stock[name].type
        if kind == "string_stats":
            assert mine == theirs
            continue
        assert mine.common_stats == theirs.common_stats
        for figure in ("mean", "std_dev", "min", "max", "num_zeros"):
            assert getattr(mine, figure) == pytest.approx(getattr(theirs, figure))
        # Both sketch the ranks, to within a hundredth of the rows.
        values = np.sort(TRAIN[name].astype("f4"))
        assert np.searchsorted(values, mine.median) == pytest.approx(
            np.searchsorted(values, theirs.median), abs=45
        )
        for a, b in zip(mine.histograms, theirs.histograms, strict=True):
            assert a.type == b.type and len(a.buckets) == len(b.buckets)
        for a, b in zip(mine.histograms[0].buckets, theirs.histograms[0].buckets, strict=True):
            assert a.high_value == pytest.approx(b.high_value, rel=1e-4, abs=1e-4)
            assert a.sample_count == pytest.approx(b.sample_count, abs=45)
        for a, b in zip(mine.histograms[1].buckets, theirs.histograms[1].buckets, strict=True):
            ranks = np.searchsorted(values, [a.high_value, b.high_value])
            assert ranks[0] == pytest.approx(ranks[1], abs=45)


def test_transform_reads_every_column_as_a_dense_tensor(examples, statistics):
    folder, dataset = examples
    text = text_format.MessageToString(schemas.infer(dataset, statistics))
    written = text_format.Parse(text, type(schemas.transform_schema(dataset))())
    shard = dataset.shards(folder, "train")[0]
    (batch,) = decode(shards.read(shard), dataset.described_columns)
    adapter = tfxio.TFExampleRecord(shard, schema=written).TensorAdapter()
    tensors = adapter.ToBatchTensors(batch, produce_eager_tensors=False)

    assert set(tensors) == set(TRAIN) - {"id"}
    assert {tensor.shape for tensor in tensors.values()} == {(2000, 1)}
    assert np.isnan(tensors["a/b"]).all()
    assert (tensors["größe"] == b"").all()
    np.testing.assert_array_equal(tensors["home.dest"][:, 0], TRAIN["home.dest"][:2000])
