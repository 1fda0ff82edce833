import itertools
from contextlib import closing

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from scipy.special import softmax

from tests.evaluation.gate.exports import export
from tidegate.errors import InputError
from tidegate.evaluation.explain import reasons
from tidegate.evaluation.explain.reasons import Explainer
from tidegate.records.explanation import Background
from tidegate.records.manifest import Manifest
from tidegate.scoring import Scorer

TYPES = {"x": "number", "y": "number", "town": "category", "unread": "number"}
BACKGROUND = {"x": (0, 1, None), "y": (2, -1, 0), "town": ("Ås", None, "b"), "unread": (1, 2, 3)}
ROWS = {
    "x": np.array([3, np.nan, -2], np.float32),
    "y": np.array([1, 0.5, 4], np.float32),
    "town": np.array(["Ås", "b", ""], object),
    "unread": np.array([9, 9, 9], np.float32),
}


def by_every_order(answer, row, background):
    """The definition: what a column adds as it comes in, averaged over orders and backgrounds."""
    orders, totals = list(itertools.permutations(row)), dict.fromkeys(row, 0.0)
    for order, other in itertools.product(orders, background):
        blend = dict(other)
        for name in order:
            before, blend[name] = answer(blend), row[name]
            totals[name] += (answer(blend) - before) / len(orders) / len(background)
    return totals


def rows_of(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def logits(raw):
    x = tf.where(tf.math.is_nan(raw["x"]), -1.0, raw["x"])
    return tf.stack(
        [0 * x, x * raw["y"] * tf.cast(tf.equal(raw["town"], "Ås"), tf.float32), -x], axis=1
    )


def probabilities(row, classes):
    x = -1 if row["x"] is None or np.isnan(row["x"]) else row["x"]
    return softmax([0, x * row["y"] * (row["town"] == "Ås"), -x][:classes])


@pytest.mark.parametrize("classes", [("no", "yes"), ("a", "b", "c")])
def test_reasons_are_the_exact_shapley_values(tmp_path, classes):
    count = len(classes)
    folder = export(tmp_path / "1", TYPES, classes, lambda raw: logits(raw)[:, :count])
    Background(columns=BACKGROUND).save(folder)
    with closing(Scorer(folder)) as model:
        explained = (Explainer(model).columns(ROWS, model.score(ROWS), n) for n in (99, 3))
        written, first = (pa.table(each).to_pydict() for each in explained)

    assert list(written)[-1] == "effect_4"
    for row, found, few in zip(*map(rows_of, (ROWS, written, first)), strict=True):
        output = 1 if count == 2 else probabilities(row, count).argmax()

        def answer(blend, output=output):
            return probabilities(blend, count)[output]

        effects = {found[f"reason_{n}"]: found[f"effect_{n}"] for n in range(1, 5)}
        assert effects == pytest.approx(by_every_order(answer, row, rows_of(BACKGROUND)), abs=1e-6)
        side = 1 if count > 2 or answer(row) > 0.5 else -1
        assert list(effects.values()) == sorted(effects.values(), reverse=side > 0)
        for n, (name, effect) in enumerate(list(effects.items())[:3], 1):
            value = f"{row[name]:g}" if name != "town" else row[name]
            whole = name, None if value in ("", "nan") else value, effect
            given = tuple(few[f"{part}_{n}"] for part in ("reason", "value", "effect"))
            assert given == (whole if side * effect > 1e-6 else (None, None, None))
        assert found["baseline"] + sum(effects.values()) == pytest.approx(answer(row), abs=1e-6)


def test_many_columns_add_up_are_exact_for_pairs_and_ignore_the_batch():
    random = np.random.default_rng(0)
    rows, background = ({f"c{n}": random.normal(size=size) for n in range(30)} for size in (5, 4))

    def pairs(c):
        return 2 * c["c3"] + c["c7"] * c["c20"]

    def model(c):
        return np.column_stack([pairs(c), np.tanh(sum(c.values()))])

    found = reasons.shapley_values(model, rows, background, np.array([0, 1, 1, 1, 1]))
    first = {name: rows[name][0] for name in ("c3", "c7", "c20")}
    exact = by_every_order(pairs, first, rows_of(background))
    assert found[0] == pytest.approx([exact.get(name, 0) for name in rows], abs=1e-12)
    assert found[1:].sum(axis=1) == pytest.approx(
        model(rows)[1:, 1] - model(background)[:, 1].mean()
    )
    last = {name: values[-1:] for name, values in rows.items()}
    assert reasons.shapley_values(model, last, background, np.array([1]))[0] == pytest.approx(
        found[-1]
    )


@pytest.mark.parametrize(("kind", "why"), [("images", "reads images"), ("table", "no background")])
def test_a_model_that_cannot_be_explained_says_why(tmp_path, kind, why):
    Manifest(kind=kind, tensors={}).save(str(tmp_path))
    with pytest.raises(InputError, match=why):
        Explainer(Scorer(str(tmp_path)))
