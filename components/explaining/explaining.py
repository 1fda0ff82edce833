"""The Evaluator's second task. Each kind of data has a file of its name here, with `explain`."""

from collections.abc import Iterator
from contextlib import closing
from typing import Protocol

import tensorflow as tf

from tidegate.components.explaining.asking import CannotExplainError
from tidegate.components.gate.rows import EvalSplit
from tidegate.modules.saved_model.scoring import ExportedModel
from tidegate.records.base import Record
from tidegate.records.evaluation import Evaluation
from tidegate.records.explanation import Explanation
from tidegate.seams.data_kinds import DATA_KINDS


class KindCode(Protocol):
    def explain(
        self, model: ExportedModel, split: EvalSplit, served: str | None, evaluation: Evaluation
    ) -> Iterator[Record]: ...


def explain(
    examples: str, candidate: str, served: str | None, evaluation: Evaluation, folder: str
) -> None:
    """Saves what it finds in `folder`. The verdict stands, whatever the model makes of this."""
    split = EvalSplit.of(examples)
    kind: KindCode = DATA_KINDS[split.dataset.kind].load("tidegate.components.explaining.{}")
    with closing(ExportedModel(candidate)) as model:
        try:
            for record in kind.explain(model, split, served, evaluation):
                record.save(folder)
        except CannotExplainError as error:
            Explanation(problem=str(error)).save(folder)
        except tf.errors.InvalidArgumentError:
            Explanation(problem="the model refuses examples that were altered").save(folder)
