"""Faults of the rows as a whole: too few of them, the same ones twice, or eval rows in train."""

import statistics
from collections.abc import Iterator

from tidegate.checks.history import DataHistory
from tidegate.checks.review import Problem, Review, Rules
from tidegate.records.dataset import Dataset, Split

_RECENT_RUNS = 5
_MORE_COPIES = 0.1
_LARGELY = 0.5
_LEAST_ROWS = 10


def review(review: Review, dataset: Dataset, history: DataHistory, rules: Rules) -> None:
    stops = [*_collapse(dataset, history, rules), *_overlap(dataset)]
    earlier = [run.copied for run in history.runs if run.copied is not None]
    copies = _copies(dataset, usual=max(earlier, default=0))
    (stops if earlier else review.warnings).extend(copies)
    review.problems += [Problem(None, sentence) for sentence in stops]


def _collapse(dataset: Dataset, history: DataHistory, rules: Rules) -> Iterator[str]:
    least_share = rules.drift.min_rows_share
    own_files: tuple[Split, ...] = ("train",) if rules.held_out_by_design else ("train", "eval")
    for split in own_files:
        recent, rows = history.rows(split)[-_RECENT_RUNS:] or [0], dataset.size(split)
        # One unusually large export does not make the next one short.
        usual = min(recent[-1], statistics.median_low(recent))
        if rows < least_share * usual:
            yield (
                f"The data looks cut short: {rows:,} rows in the {split} split, where earlier "
                f"runs had {usual:,} (drift.min_rows_share is {least_share:g})."
            )
            return


def copied_share(dataset: Dataset) -> float | None:
    """A table of a few coarse columns repeats itself by chance. Those rows do not count."""
    return dataset.repeats.copies / dataset.repeats.rows if dataset.repeats else None


def _copies(dataset: Dataset, usual: float) -> Iterator[str]:
    repeats, share = dataset.repeats, copied_share(dataset) or 0
    if repeats and repeats.copies >= _LEAST_ROWS and share >= usual + _MORE_COPIES:
        yield (
            f"The data holds the same rows twice: {repeats.repeated:,} of the {repeats.rows:,} "
            "rows of data.train repeat another."
        )


def _overlap(dataset: Dataset) -> Iterator[str]:
    if not (repeats := dataset.repeats) or not repeats.eval_in_train:
        return
    shared, size = repeats.eval_in_train, dataset.size("eval")
    # A fresh row has a twin in train about as often as a training row has one by chance.
    by_chance = max(repeats.with_twin - 2 * repeats.copies, 0) / repeats.rows
    fresh = size * (1 - by_chance)
    if fresh >= _LEAST_ROWS and size - shared <= (1 - _LARGELY) * fresh:
        yield (
            f"{shared:,} of the {size:,} eval rows are also training rows, so the gate would "
            "score the model on what it has learnt. Take them out of data.train or data.eval."
        )
