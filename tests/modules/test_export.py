"""The SavedModel, as a client that knows only TensorFlow sees it."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from tests.modules.toy import Toy, rows, toy, train
from tidegate.modules import export
from tidegate.modules.export import tensor_names
from tidegate.records.manifest import Manifest

CLASSES = ("x", "y", "z")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    data = {"train": rows(256, classes=CLASSES), "validation": rows(99, 1, CLASSES)}
    task = toy(data, {"batch_norm": True, "dropout": 0.2}, positive="z", key="ID")
    return train(task, tmp_path_factory.mktemp("export"))


@pytest.fixture(scope="module")
def model(trained):
    return tf.saved_model.load(trained.export)


def ask(model, signature="serving_default", **columns):
    answer = model.signatures[signature](**{k: tf.constant(v) for k, v in columns.items()})
    return {name: tensor.numpy() for name, tensor in answer.items()}


def example(**features):
    record = tf.train.Example()
    for name, values in features.items():
        feature = record.features.feature[name]
        if values is not None:
            kind = feature.float_list if name in "ab" else feature.bytes_list
            kind.SetInParent()
            kind.value.extend(values)
    return record.SerializeToString()


def test_the_manifest_describes_the_export(trained, model):
    manifest = Manifest.load(trained.export)
    assert set(model.signatures) == {"serving_default", "examples", "text"}
    assert manifest.tensors == {"a": "a", "b": "b", "colour": "colour"}
    assert (manifest.classes, manifest.key) == (CLASSES, "ID")
    assert manifest.positive == "z"
    assert not any("Adam" in name for name in trained.weights())


def test_both_signatures_agree_and_return_the_key(model):
    by_column = ask(
        model,
        a=[1.5, np.nan, np.nan, np.nan],
        b=[-1.0, 2.0, 2.0, np.nan],
        colour=["blue", "", "", ""],
        key=["k1", "k2", "k3", ""],
    )
    records = [
        example(a=[1.5], b=[-1.0], colour=[b"blue"], ID=[b"k1"], other=[b"ignored"]),
        example(b=[2.0], ID=[b"k2"]),
        example(a=[], b=[2.0], colour=[], ID=[b"k3"]),
        example(a=None),
    ]
    by_record = model.signatures["examples"](examples=tf.constant(records))
    assert by_column["key"].tolist() == [b"k1", b"k2", b"k3", b""]
    assert by_column["probabilities"].shape == (4, 3)
    for name in ("key", "label", "probabilities"):
        np.testing.assert_array_equal(by_record[name], by_column[name])


def test_numbers_as_text_get_the_same_answers(model):
    others = {"colour": ["blue", "", "red", "red"], "key": ["1", "2", "3", "4"]}
    typed = ask(model, a=[1.5, np.nan, -0.02, 3], b=[0.1, 2, np.nan, np.nan], **others)
    texts = ask(
        model, "text", a=[" 1.5 ", "", "-2E-2", "+3."], b=[".1", "2", "NA", "nan"], **others
    )
    for name in ("key", "label", "probabilities"):
        np.testing.assert_array_equal(texts[name], typed[name])


@pytest.mark.parametrize("wrong", ["forty", "1,5", "inf", "0x10"])
def test_text_that_is_no_number_is_refused_by_name(model, wrong):
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"b: {wrong} is not a number"):
        ask(model, "text", a=["1", "2"], b=["3", wrong], colour=["", ""], key=["", ""])


def test_a_column_s_own_spellings_of_missing_hold_for_it_alone():
    texts = {"a": tf.constant(["None", "7"]), "b": tf.constant(["7", "8"])}
    found = export.numbers_from_text(texts, {"a": ["none", "7"]})
    np.testing.assert_array_equal([found["a"], found["b"]], [[np.nan, np.nan], [7, 8]])


def test_every_signature_has_a_warm_up_request_that_it_answers(trained, model):
    records = tf.data.TFRecordDataset(f"{trained.export}/assets.extra/tf_serving_warmup_requests")
    warmed = set()
    for record in records.as_numpy_iterator():
        request = prediction_log_pb2.PredictionLog.FromString(record).predict_log.request
        inputs = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
        answer = ask(model, request.model_spec.signature_name, **inputs)
        assert answer["probabilities"].sum() == pytest.approx(1)
        warmed.add(request.model_spec.signature_name)
    assert warmed == set(model.signatures)


def test_a_feature_that_no_example_of_the_batch_has_is_missing(model):
    alone = model.signatures["examples"](examples=tf.constant([example()]))
    missing = ask(model, a=[np.nan], b=[np.nan], colour=[""], key=[""])
    np.testing.assert_array_equal(alone["probabilities"], missing["probabilities"])


def test_an_answer_does_not_depend_on_its_batch(model):
    alone = ask(model, a=[1.0], b=[0.5], colour=["red"], key=[""])
    among = ask(model, a=[1.0, 9.0], b=[0.5, -9.0], colour=["red", "grey"], key=["", ""])
    np.testing.assert_allclose(alone["probabilities"][0], among["probabilities"][0], atol=1e-6)


def test_no_epochs_export_the_initial_weights(tmp_path):
    class Pretrained(Toy):
        def initial_value(self, variable):
            return np.float32([3, 4]) if variable.name == "model/logits/bias:0" else None

    trained = train(toy({"train": rows(8)}, kind=Pretrained, epochs=0), tmp_path)
    assert trained.weights()["model/logits/bias"].tolist() == [3, 4]
    assert (trained.record.last_step, trained.record.warnings) == (0, ())


def test_tensor_names_are_valid_distinct_and_never_key():
    columns = ["net income", "net_income", "net/income", "key", "价格", "€", "Sepal.Length", "_id"]
    assert list(tensor_names(columns).values()) == [
        "net_income_2",
        "net_income",
        "net_income_3",
        "key_2",
        "column",
        "column_2",
        "Sepal.Length",
        "id",
    ]


@pytest.mark.parametrize("columns", [("a-b", "a b", "a.b"), ("1", "arg_1", "\n")])
def test_names_that_python_would_confuse_stay_apart(tmp_path, columns):
    export = train(toy(kind=named(*columns), max_steps=1), tmp_path).export
    a, b, colour = Manifest.load(export).tensors.values()
    assert columns[0] in a
    answer = ask(tf.saved_model.load(export), **{a: [1.0], b: [2.0], colour: ["red"]})
    assert answer["probabilities"].shape == (1, 2)


def named(*columns):
    names = dict(zip(("a", "b", "colour"), columns, strict=True))

    class Awkward(Toy):
        def inputs(self):
            return {names[name]: dtype for name, dtype in super().inputs().items()}

        def serve(self, raw):
            return super().serve({name: raw[column] for name, column in names.items()})

    return Awkward


def test_awkward_column_names_can_be_served(tmp_path):
    kind = named("Sepal.Length-2", "examples", "key")
    model = tf.saved_model.load(train(toy(kind=kind, key="a b", max_steps=1), tmp_path).export)
    answer = ask(model, **{"Sepal.Length-2": [1.0]}, examples=[2.0], key_2=["red"], key=["7"])
    assert answer["key"].tolist() == [b"7"]
