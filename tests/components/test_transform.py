import apache_beam as beam
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_transform as tft
from google.protobuf import text_format
from tfx.types import artifact_utils, standard_artifacts

from tests.components import made_up
from tidegate.checks import schemas
from tidegate.components.transform import analyse
from tidegate.modules.transform import Settings, preprocessing_fn
from tidegate.records.encoding import Encoding

LOCAL = ["--runner=FnApiRunner", "--sdk_container_image=unused"]


def by_the_stock_executor(folder, settings):
    from tfx.components.transform.executor import Executor

    executor = Executor(Executor.Context(beam_pipeline_args=LOCAL))
    executor._GetPreprocessingFn = lambda *_: lambda inputs: preprocessing_fn(inputs, settings)
    examples, read_as = standard_artifacts.Examples(), standard_artifacts.Schema()
    graph = standard_artifacts.TransformGraph()
    examples.uri, read_as.uri, graph.uri = (
        str(folder / n) for n in ("examples", "schema", "stock")
    )
    examples.split_names = artifact_utils.encode_split_names(["train", "eval"])
    executor.Do(
        {"examples": [examples], "schema": [read_as]},
        {"transform_graph": [graph]},
        {"force_tf_compat_v1": 1, "disable_statistics": 1},
    )
    return tft.TFTransformOutput(graph.uri)


def features(output, table):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        raw = {
            name: tf.constant(values.astype("f4")[:, None])
            if made_up.is_number(values)
            else tf.constant([[value or ""] for value in values])
            for name, values in table.items()
        }
        return session.run(output.transform_raw_features(raw))


@pytest.mark.slow
def test_the_artifact_equals_the_stock_executors(tmp_path):
    splits = {"train": made_up.people(2500, seed=0), "eval": made_up.people(300, seed=1)}
    dataset = made_up.write_examples(tmp_path / "examples", splits)
    read_as = schemas.transform_schema(dataset)
    (tmp_path / "schema").mkdir()
    (tmp_path / "schema" / schemas.FILE).write_text(text_format.MessageToString(read_as))
    settings = Settings(label="label", features={c.name: c.type for c in dataset.columns})

    pipeline = beam.Pipeline(argv=LOCAL)
    analyse(pipeline, str(tmp_path / "examples"), read_as, settings, str(tmp_path / "ours"))
    ours = tft.TFTransformOutput(str(tmp_path / "ours"))
    stock = by_the_stock_executor(tmp_path, settings)

    listed = [
        {p.relative_to(f) for p in f.rglob("*")} for f in map(tmp_path.joinpath, ("ours", "stock"))
    ]
    assert listed[0] == listed[1]
    # As text, since a default of NaN does not equal itself.
    assert str(ours.raw_metadata.schema) == str(stock.raw_metadata.schema)
    assert ours.transformed_metadata == stock.transformed_metadata
    assert ours.vocabulary_by_name(Encoding.FILE) == stock.vocabulary_by_name(Encoding.FILE) != []
    found, expected = (features(output, splits["eval"]) for output in (ours, stock))
    assert found["ids"].shape == (300, len(dataset.columns))
    np.testing.assert_equal(found, expected)


def test_a_job_without_features_as_of_images_still_gets_a_graph(tmp_path):
    splits = {"train": {"label": np.array(["cat", "dog"], object)}}
    read_as = schemas.transform_schema(made_up.write_examples(tmp_path, splits))
    pipeline, graph = beam.Pipeline(argv=LOCAL), str(tmp_path / "graph")
    analyse(pipeline, str(tmp_path), read_as, Settings(label="label"), graph)
    assert [*tft.TFTransformOutput(graph).transformed_feature_spec()] == ["label"]
