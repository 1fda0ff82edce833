"""Which labels the text model's columns know, and what memory holds."""

import dataclasses

import numpy as np
import pytest
from scipy import sparse

from tidegate.modules.features.terms import HASH_BITS, TERMS
from tidegate.modules.learners import folds, stacking, text
from tidegate.modules.learners.folds import TrainingRows
from tidegate.modules.learners.text import Penalties
from tidegate.modules.rows import Rows
from tidegate.records.encoding import FLOATS, IDS, NUMBERS, Encoding, Slot
from tidegate.targets.objectives import CrossEntropy, SquaredError

ENCODING = Encoding(slots=(Slot(name="text", kind="category", has_words=True),))


def rows(count, labels=None):
    """Each has six of 200 words, and the same six as runs."""
    random = np.random.default_rng(0)
    words = np.sort(np.argsort(random.random((count, 200)))[:, :6])
    terms = np.hstack([words, words + (1 << HASH_BITS)])
    entries = np.ones(terms.size, np.uint16), terms.ravel(), np.arange(count + 1) * 12
    features = {
        **dict.fromkeys(FLOATS, np.zeros((count, 0), np.float32)),
        IDS: np.zeros((count, 1), np.int32),
        TERMS: sparse.csr_matrix(entries, (count, 2 << HASH_BITS)),
    }
    labels = np.float32(words[:, 0] / 30 - 1) if labels is None else labels
    return Rows(features, np.ones(count, np.float32), labels, np.arange(count, dtype=np.float32))


def batches(whole, size=50):
    return [whole.take(slice(start, start + size)) for start in range(0, len(whole), size)]


@pytest.mark.parametrize("is_large", [False, True])
def test_no_column_of_a_fold_knows_the_labels_that_it_holds_out(monkeypatch, is_large):
    # The penalties, the blind guess and the columns' scale are a few numbers that all rows share.
    monkeypatch.setattr(text.TextFitter, "_search", lambda self: (Penalties(1, 1), 1.0))
    data = TrainingRows(rows(300), ENCODING, SquaredError(), "time")
    if is_large:
        monkeypatch.setattr(folds, "_ALWAYS_BAGGED_ROWS", 0)
        monkeypatch.setattr(folds, "_MOST_BAGGED_ROWS", 0)
    assert data.is_large == is_large
    held_out, labels = data.outside(0), data.rows.labels.copy()
    labels[held_out] = labels[held_out][::-1]
    changed = dataclasses.replace(data, rows=dataclasses.replace(data.rows, labels=labels))

    def unscaled(of, fold):
        stacked, columns, _ = stacking.for_folds(of, ["value"])
        values = 4 * np.arctanh(stacked.seen_by(fold).features[NUMBERS] / 4)
        return values * columns.spread + columns.centre

    before = unscaled(data, 0)
    assert np.corrcoef(before[:, 1], data.rows.labels)[0, 1] > 0.4
    np.testing.assert_allclose(unscaled(changed, 0), before, atol=1e-4)
    if not is_large:
        assert abs(unscaled(changed, 1) - unscaled(data, 1)).max() > 0.05


def test_words_that_say_nothing_give_columns_that_say_nothing_of_the_rows_learnt_from():
    labels = np.random.default_rng(1).integers(0, 2, 400).astype(np.int32)
    whole = rows(400, labels)
    sample, _ = text.read_with_terms(batches(whole), share=0.8)
    fitted = stacking.for_streaming(TrainingRows(sample, ENCODING, CrossEntropy(2)), ["yes"])

    def correlation(is_training_split):
        scored = Rows.concat(fitted.scored(batches(whole, 64), is_training_split))
        return np.corrcoef(scored.features[NUMBERS][:, 0], labels)[0, 1]

    assert correlation(True) < 0.1 and correlation(False) > 0.35


@pytest.mark.parametrize("count", [2, 3, 7])
def test_a_few_rows_with_no_text_at_all_give_finite_columns(count):
    few = rows(count, np.arange(count, dtype=np.int32) % 2)
    few.features[TERMS] = sparse.csr_matrix(few.features[TERMS].shape, dtype=np.uint16)
    stacked, _, scores = stacking.for_folds(TrainingRows(few, ENCODING, CrossEntropy(2)), ["yes"])
    assert np.isfinite(scores).all() and np.isfinite(stacked.rows.features[NUMBERS]).all()


def test_past_its_memory_the_runs_go_first_and_then_rows_evenly():
    def read(most):
        kept, share = text.read_with_terms(batches(rows(1000)), 1, most)
        return kept, share, kept.features[TERMS].nnz / len(kept)

    assert read(15_000)[1:] == (1, 12)
    assert read(9000)[1:] == (1, 6)
    kept, share, _ = read(3000)
    assert 250 < len(kept) <= 333 and len(kept) == pytest.approx(1000 * share, abs=3)
    assert np.ptp(np.bincount(kept.features[text.PLACE] // 250)) <= 3
    np.testing.assert_array_equal(kept.labels, rows(1000).labels[kept.features[text.PLACE]])
