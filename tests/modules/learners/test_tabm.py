"""The ensemble of networks as a member of a blend, through the real loop."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf
from scipy import special

from tests.modules.learners.made import with_model
from tidegate.config import Train
from tidegate.modules.devices import Devices
from tidegate.modules.fitting import Fitting
from tidegate.modules.learners import tabm
from tidegate.modules.learners.folds import Partition, TrainingRows
from tidegate.modules.rows import Rows
from tidegate.records.encoding import Encoding, Slot


@pytest.fixture(scope="module")
def task(xor):
    return with_model(xor.task, name="tabm")


def out_of_fold(task, folder, rows, parts, single_fold=False, **settings):
    task = dataclasses.replace(task, train=Train(patience=0, **settings))
    fitting, shares = Fitting(task, Devices(), str(folder), str(folder / "unused")), []
    folds = {"single_fold": single_fold, "fixed": Partition(parts, is_large=False)}
    data = TrainingRows(rows, task.encoding, task.head.objective(), **folds)
    logits, _ = tabm.fit_folds(fitting, data, lambda share, loss: shares.append(share))
    assert shares[-1] == 1 and not (folder / "unused").exists()
    chances = np.full((len(rows), 2), np.nan)
    chances[data.held_out] = special.softmax(logits, axis=1)
    return chances


def test_a_rows_own_label_has_no_part_in_its_out_of_fold_answer(task, tmp_path):
    rows = Rows.concat(task.rows("train"))
    parts = np.arange(len(rows)) % 3
    flipped = dataclasses.replace(rows, labels=np.int32(rows.labels ^ (parts == 0)))
    before, after = (
        out_of_fold(task, tmp_path / str(number), each, parts, export="final", max_steps=60)
        for number, each in enumerate((rows, flipped))
    )
    assert np.mean(before.argmax(axis=1) == rows.labels) > 0.9
    np.testing.assert_allclose(after[parts == 0], before[parts == 0], atol=1e-4)
    assert np.abs(after - before)[parts != 0].mean() > 0.2


@pytest.mark.slow
def test_rows_without_weight_teach_nothing_and_one_part_may_be_held_out(task, tmp_path):
    rows = Rows.concat(task.rows("train"))
    place = np.arange(len(rows)) % 4
    wrong = dataclasses.replace(
        rows, labels=np.int32(rows.labels ^ (place > 1)), weights=np.float32(place <= 1)
    )
    chances = out_of_fold(task, tmp_path, wrong, place, single_fold=True, max_steps=100)
    assert np.mean((chances.argmax(axis=1) == rows.labels)[place == 0]) > 0.8
    assert np.isnan(chances[place != 0]).all()


@pytest.mark.parametrize(
    ("numbers", "sizes", "classes"), [(300, (), 2), (0, (100_000, 50_000), 2), (5, (2000,), 500)]
)
def test_no_kind_of_table_makes_the_network_large(numbers, sizes, classes):
    slots = [Slot(name=f"n{n}", kind="number") for n in range(numbers)]
    slots += [Slot(name=f"h{size}", kind="hash", fixed_size=size) for size in sizes]
    shape = tabm.Ensemble(Encoding(slots=slots), 6, (128, 128), 0.0)
    with tf.Graph().as_default():
        features = {name: tf.zeros([7, numbers]) for name in ("numbers", "ranks", "missing")}
        features["ids"] = tf.zeros([7, len(slots)], tf.int32)
        assert tabm.member_logits(features, shape, classes, False).shape == (6, 7, classes)
        assert sum(v.shape.num_elements() for v in tf.compat.v1.global_variables()) < 2_000_000
