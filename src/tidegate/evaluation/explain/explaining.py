"""The Evaluator's second task. Each kind of data has a file of its name here, with `explain`."""

from collections.abc import Iterator
from contextlib import closing
from typing import Protocol

import tensorflow as tf

from tidegate.dataset.stored import StoredSplit
from tidegate.evaluation.explain.asking import CannotExplainError
from tidegate.records.base import Record
from tidegate.records.evaluation import Evaluation
from tidegate.records.explanation import Explanation
from tidegate.scoring import Scorer
from tidegate.seams.data_kinds import DATA_KINDS


class KindCode(Protocol):
    def explain(
        self, model: Scorer, split: StoredSplit, served: str | None, evaluation: Evaluation
    ) -> Iterator[Record]: ...


def explain(
    examples: str, candidate: str, served: str | None, evaluation: Evaluation, folder: str
) -> None:
    """Saves what it finds in `folder`. The verdict stands, whatever the model makes of this."""
    split = StoredSplit.of(examples)
    kind: KindCode = DATA_KINDS[split.dataset.kind].load("tidegate.evaluation.explain.{}")
    with closing(Scorer(candidate)) as model:
        try:
            for record in kind.explain(model, split, served, evaluation):
                record.save(folder)
        except CannotExplainError as error:
            Explanation(problem=str(error)).save(folder)
        except tf.errors.InvalidArgumentError:
            Explanation(problem="the model refuses examples that were altered").save(folder)
