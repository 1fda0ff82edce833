"""Scores the served model on a sample of today's data, for the data check before training."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any

from tidegate import scoring
from tidegate.dataset.stored import StoredSplit
from tidegate.records.dataset import Dataset, Split
from tidegate.records.manifest import Manifest
from tidegate.scoring import CannotScoreError, Scorer
from tidegate.targets import target_of


def answer_sample(
    folder: str, examples: str, splits: Sequence[Split], most: int
) -> tuple[Any, dict[Split, Any]]:
    """The target's `Labels`, and its `Answers` for at most `most` examples of each split.

    A split that the model cannot score is left out, and the gate will say why. With none left,
    there are no labels either.
    """
    dataset, labels, answers = Dataset.load(examples), None, {}
    with suppress(CannotScoreError), scoring.blaming_the_export(), closing(Scorer(folder)) as model:
        labels = _labels(dataset, splits, most, model.manifest)
        for name in splits:
            split = StoredSplit(dataset, tuple(dataset.shards(examples, name)))
            # Only eval carries columns that no feature reads. To look for one elsewhere would
            # read the whole split.
            searched = split if name == "eval" else StoredSplit(dataset, ())
            with suppress(CannotScoreError), scoring.blaming_the_export():
                feeds = scoring.feeds_of(model, searched)
                wanted, parts = {dataset.label, *(feed.source for feed in feeds)}, []
                for batch in split.sample(wanted, labels.width, most):
                    scores = model.score(scoring.converted(feeds, batch))
                    parts.append(labels.mark(scores, batch[dataset.label], model.manifest))
                if parts:
                    answers[name] = parts[0].join(parts)
    return (labels if answers else None), answers


def _labels(dataset: Dataset, splits: Sequence[Split], most: int, manifest: Manifest) -> Any:
    """As for an eval split of the sample's size, with the classes of all the splits."""
    counts = sum((Counter(dataset.counts.get(split, {})) for split in splits), Counter[str]())
    share = min(1, most / max(1, counts.total()))
    sampled = {name: math.ceil(share * count) for name, count in counts.items()}
    as_eval = dataset.model_copy(update={"counts": {"eval": sampled}})
    return target_of(dataset).labels_of(as_eval, manifest, None)
