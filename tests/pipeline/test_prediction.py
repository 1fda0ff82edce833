"""`predict` on small exports made by hand, whose answers NumPy can give too."""

import csv
import io
import sqlite3
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from PIL import Image
from pyarrow import parquet

from tidegate.config import Data, Feature
from tidegate.errors import InputError
from tidegate.pipeline.prediction import predict, tabulate
from tidegate.records.dataset import Column
from tidegate.records.manifest import DEFAULT_SIGNATURE, KEY, LABEL, PROBABILITIES, Manifest
from tidegate.targets.classification.answers import Scores

DATA = Data(train="nowhere.csv", label="label")
COLUMNS = (Column(name="size (m)", type="number"), Column(name="colour", type="category"))


def export(folder, inputs, chance, **manifest):
    """A model of two classes that gives the second from a probability of 0.3 up."""
    manifest = Manifest(**manifest)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tensors = {name: tf.compat.v1.placeholder(type, [None]) for name, type in inputs.items()}
        second = chance(tensors)
        outputs = {
            LABEL: tf.gather(manifest.classes, tf.cast(second >= 0.3, tf.int32)),
            PROBABILITIES: tf.stack([1 - second, second], axis=1),
        }
        signature = tf.compat.v1.saved_model.predict_signature_def(tensors, outputs)
        builder = tf.compat.v1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(session, ["serve"], {DEFAULT_SIGNATURE: signature})
        builder.save()
    manifest.save(str(folder))
    return str(folder)


def table_model(folder, classes=("no", "yes"), key=None):
    def chance(inputs):
        size = tf.where(tf.math.is_nan(inputs["size"]), 0.125, inputs["size"])
        return tf.where(tf.equal(inputs["colour"], ""), 1.0, size)

    inputs = {"size": tf.float32, "colour": tf.string} | ({KEY: tf.string} if key else {})
    tensors = {"size (m)": "size", "colour": "colour"}
    described = {"kind": "table", "classes": classes, "columns": COLUMNS, "tensors": tensors}
    return export(folder / "model", inputs, chance, key=key, **described)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return table_model(tmp_path_factory.mktemp("export"))


def score(model, folder, rows, out="out.csv", key=None, verbatim=False):
    with open(folder / "in.csv", "w", newline="") as file:
        csv.writer(file).writerows(rows)
    paths = str(folder / "in.csv"), str(folder / out)
    return predict(model, DATA, *paths, key=key, verbatim=verbatim)


def lines(folder):
    with open(folder / "out.csv", newline="") as file:
        return list(csv.reader(file))


def keyed(keys, heading="id"):
    return [[heading, "size (m)", "colour"], *([key, 0.5, "red"] for key in keys)]


def test_the_prediction_is_the_models_own_and_missing_values_reach_it(model, tmp_path):
    rows = [["Colour", "other", "size (m)"], ["red", 1, 0.375], ["red", 2, "NA"], ["?", 3, 0]]
    assert score(model, tmp_path, rows).rows == 3
    assert (tmp_path / "out.csv").read_text() == (
        "row,prediction,confidence,probability_no,probability_yes\n"
        "1,yes,0.375,0.625,0.375\n"
        "2,no,0.875,0.875,0.125\n"
        "3,yes,1,0,1\n"
    )


def test_what_the_reader_skipped_is_said(model, tmp_path):
    (warning,) = score(model, tmp_path, [["Export 2024"], [], *keyed("abc")]).warnings
    assert "Export 2024" in warning


def test_a_row_of_empty_cells_keeps_its_number(model, tmp_path):
    header, *rows = keyed("ab")
    (warning,) = score(model, tmp_path, [header, rows[0], ["", "", ""], rows[1]]).warnings
    assert [line[0] for line in lines(tmp_path)] == ["row", "1", "3"]
    assert "line 3: every cell is empty" in warning


def test_todays_features_say_how_a_file_is_spelt_but_not_what_is_missing(model, tmp_path):
    (tmp_path / "in.csv").write_text("size (m);colour\n1,000;red\n")
    features = {"size (m)": Feature(type="number", decimal=",", missing=["1"])}
    paths = str(tmp_path / "in.csv"), str(tmp_path / "out.csv")
    predict(model, DATA, *paths, key=None, verbatim=False, features=features)
    assert lines(tmp_path)[1][-1] == "1"


def test_the_rows_of_a_query_are_scored(model, tmp_path):
    sqlite3.connect(tmp_path / "shop.db").close()
    paths = f"sqlite:///{tmp_path}/shop.db", str(tmp_path / "out.csv")
    query = """select 7 id, 0.375 "size (m)", 'red' colour"""
    predict(model, DATA, *paths, key="id", verbatim=False, query=query)
    assert lines(tmp_path)[1] == ["7", "yes", "0.375", "0.625", "0.375"]
    with pytest.raises(InputError, match="Give --query"):
        predict(model, DATA, *paths, key=None, verbatim=False)


def test_order_holds_over_many_batches(model, tmp_path):
    sizes = np.random.default_rng(0).random(10_000).astype(np.float32)
    rows = [["size (m)", "colour"], *([size, "red"] for size in sizes)]
    score(model, tmp_path, rows, out="out.parquet")
    written = parquet.read_table(tmp_path / "out.parquet").to_pydict()
    assert written["row"] == list(range(1, 10_001))
    assert written["probability_yes"] == sizes.tolist()


def test_formulas_are_neutralised_and_said_unless_text_is_to_be_exact(tmp_path):
    model = table_model(tmp_path, classes=("-1", "=yes"))
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", '=HYPERLINK("x", "y")']
    harmless = ["-5", "+1.5e3", "-", "+", "007", "a=b", "Lee, A", 'say "hi"', "two\nlines", "Zoë"]
    rows = keyed(formulas + harmless, heading="=id")

    (warning,) = score(model, tmp_path, rows, key="=id").warnings
    header, *body = lines(tmp_path)
    assert header == ["'=id", "prediction", "confidence", "probability_-1", "probability_=yes"]
    assert [line[0] for line in body] == [f"'{key}" for key in formulas] + harmless
    assert {line[1] for line in body} == {"'=yes"}
    assert "21 cells" in warning and "--verbatim" in warning

    assert score(model, tmp_path, rows, key="=id", verbatim=True).warnings == ()
    assert [line[:2] for line in lines(tmp_path)[1:]] == [[k, "=yes"] for k in formulas + harmless]
    assert score(model, tmp_path, rows, key="=id", out="out.parquet").warnings == ()
    assert parquet.read_table(tmp_path / "out.parquet")["=id"].to_pylist() == formulas + harmless


def test_the_models_key_is_used_where_the_file_has_it(tmp_path):
    model = table_model(tmp_path, key="id")
    assert score(model, tmp_path, keyed(["b", "a"])).warnings == ()
    assert [line[0] for line in lines(tmp_path)] == ["id", "b", "a"]
    (warning,) = score(model, tmp_path, keyed(["b", "a"], heading="name")).warnings
    assert [line[0] for line in lines(tmp_path)] == ["row", "1", "2"]
    assert 'no column "id"' in warning
    with pytest.raises(InputError, match='no column "id"'):
        score(model, tmp_path, keyed(["a"], heading="name"), key="id")


def test_a_key_may_be_a_feature_or_have_the_name_of_an_output(model, tmp_path):
    score(model, tmp_path, keyed(["a"]), key="size (m)")
    assert lines(tmp_path)[1][:2] == ["0.5", "yes"]
    score(model, tmp_path, keyed(["a"], heading="Prediction"), key="Prediction")
    assert lines(tmp_path)[0][:2] == ["key_Prediction", "prediction"]


def test_kept_columns_stay_text_and_give_way_to_the_models_own(model, tmp_path):
    (tmp_path / "in.csv").write_text("id,size (m),colour,Prediction\n007,0.50,red,=1+1\n")
    paths, keep = (str(tmp_path / "in.csv"), str(tmp_path / "out.csv")), ["Prediction", "size (m)"]
    predict(model, DATA, *paths, key="id", verbatim=False, keep=[*keep, "id", *keep])
    assert [line[:4] for line in lines(tmp_path)] == [
        ["id", "kept_Prediction", "size (m)", "prediction"],
        ["007", "'=1+1", "0.50", "yes"],
    ]
    with pytest.raises(InputError, match=r'(?s)no column "sise".*--keep'):
        predict(model, DATA, *paths, key=None, verbatim=False, keep=["sise"])


@pytest.mark.parametrize(("classes", "columns"), [(20, 23), (21, 3)])
def test_probabilities_are_listed_for_at_most_20_classes(classes, columns):
    manifest = Manifest(kind="table", classes=list(map(str, range(classes))), tensors={})
    scores = Scores(np.array([7]), np.eye(classes, dtype=np.float32)[[7]])
    assert tabulate("row", pa.array([1]), scores, manifest).num_columns == columns


def test_a_bad_row_far_down_leaves_the_earlier_output_alone(model, tmp_path):
    (tmp_path / "out.csv").write_text("earlier")
    rows = [*keyed(["x" * 500] * 20_000), ["z", "tall", "red"]]
    with pytest.raises(InputError, match=r"line 20,?002.*\"tall\" is not a number"):
        score(model, tmp_path, rows)
    assert (tmp_path / "out.csv").read_text() == "earlier"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "out.csv"]


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (".", "is not a file"),
        ("out.xlsx", "CSV or Parquet"),
        ("in.csv/out.csv", "cannot be written"),
    ],
)
def test_a_bad_output_path_is_refused(model, tmp_path, out, message):
    with pytest.raises(InputError, match=message):
        score(model, tmp_path, keyed(["a"]), out=out)
    assert (tmp_path / "in.csv").read_text().startswith("id,size")


def test_a_lost_column_is_reported_before_tensorflow_loads(model, tmp_path):
    (tmp_path / "in.csv").write_text("id,colour\n1,red\n")
    script = f"""
import sys
from tidegate.config import Data, Feature
from tidegate.pipeline.prediction import predict
try:
    predict({model!r}, Data(train="x"), "in.csv", "out.csv", key=None, verbatim=False)
except Exception as error:
    print(error, "tensorflow" in sys.modules)
"""
    said = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert 'no column "size (m)"' in said and said.endswith("False\n")


def test_images_are_scored_in_order_under_their_file_names(tmp_path):
    def brightness(content):
        return tf.reduce_mean(tf.cast(tf.io.decode_png(content, 3), tf.float32)) / 255

    model = export(
        tmp_path / "model",
        {"image": tf.string},
        lambda inputs: tf.map_fn(brightness, inputs["image"], fn_output_signature=tf.float32),
        kind="images",
        classes=("dark", "light"),
        tensors={"image": "image"},
    )
    (photos := tmp_path / "photos").mkdir()
    for shade in range(0, 200, 5):
        Image.new("L", (4, 4), shade).save(encoded := io.BytesIO(), "PNG")
        (photos / f"{shade:03}.png").write_bytes(encoded.getvalue())
    (photos / "film.mp4").write_bytes(b"not an image")
    arguments = model, DATA, str(photos), str(tmp_path / "out.csv")

    done = predict(*arguments, key=None, verbatim=False)
    header, *body = lines(tmp_path)
    assert header[0] == "file" and done.rows == 40 and "film.mp4" in done.warnings[0]
    assert [line[:2] for line in body] == [
        [f"{photos}/{shade:03}.png", "light" if shade / 255 >= 0.3 else "dark"]
        for shade in range(0, 200, 5)
    ]
    with pytest.raises(InputError, match="--key"):
        predict(*arguments, key="id", verbatim=False)
