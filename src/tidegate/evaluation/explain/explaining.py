"""The Evaluator's second task."""

from contextlib import closing

import tensorflow as tf

from tidegate.dataset.stored import StoredSplit
from tidegate.evaluation.explain import images, tables
from tidegate.evaluation.explain.asking import CannotExplainError
from tidegate.records.evaluation import Evaluation
from tidegate.records.explanation import Explanation
from tidegate.scoring import Scorer


def explain(
    examples: str, candidate: str, served: str | None, evaluation: Evaluation, folder: str
) -> None:
    """Saves what it finds in `folder`. The verdict stands, whatever the model makes of this."""
    split = StoredSplit.of(examples)
    explained = images.explain if split.dataset.has_images else tables.explain
    with closing(Scorer(candidate)) as model:
        try:
            for record in explained(model, split, served, evaluation):
                record.save(folder)
        except CannotExplainError as error:
            Explanation(problem=str(error)).save(folder)
        except tf.errors.InvalidArgumentError:
            Explanation(problem="the model refuses examples that were altered").save(folder)
