"""The weights that training starts from: pretrained ones, then those of the served model.

Estimator's own warm start skips batch-norm statistics, and takes no account of classes that move.
"""

import os
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tidegate import wording
from tidegate.modules import sessions
from tidegate.modules.estimator import model_fn
from tidegate.modules.task import Task
from tidegate.records.base import Record
from tidegate.records.manifest import Manifest


class RowNames(Record):
    """An asset of an export: `Task.row_names` at the time it was trained."""

    FILE: ClassVar[str] = "assets.extra/row_names.json"

    by_key: dict[str, tuple[str, ...]] = {}


def pretrained(task: Task) -> sessions.Values:
    found = ((v, task.initial_value(v)) for v in tf.compat.v1.global_variables())
    return {variable: value for variable, value in found if value is not None}


class WarmStartHook(tf.estimator.SessionRunHook):
    """Sets the weights before the first step of a run that does not resume."""

    def __init__(self, task: Task, served: str | None) -> None:
        self._task, self._served = task, served
        self.warnings: list[str] = []

    def after_create_session(self, session: tf.compat.v1.Session, coord: Any) -> None:
        if sessions.steps_done(session):
            return
        sessions.assign(session, pretrained(self._task))
        if self._served:
            self._inherit(session, _ServedVariables(self._served, self._task))

    def _inherit(self, session: tf.compat.v1.Session, previous: "_ServedVariables") -> None:
        values, per_class = {}, _per_class_variables(session.graph)
        for variable in tf.compat.v1.global_variables():
            if previous.has(variable) and self._task.inherits(variable):
                name = sessions.variable_name(variable)
                value = previous.remap(name, sessions.read(session, variable), name in per_class)
                if value is not None:
                    values[variable] = value
        trainable = tf.compat.v1.trainable_variables()
        fresh = [
            sessions.variable_name(variable) for variable in trainable if variable not in values
        ]
        if len(fresh) == len(trainable):
            self.warnings.append(
                "train.warm_start had no effect: the served model is of another kind."
            )
            return
        sessions.assign(session, values)
        if fresh:
            self.warnings.append(
                f"train.warm_start: {len(fresh)} of {len(trainable)} variables are new or changed "
                f"shape, and started afresh ({wording.some(fresh, 3, str)})."
            )


class _ServedVariables:
    """An export's variables, for a model whose vocabularies and classes may have changed."""

    def __init__(self, folder: str, task: Task) -> None:
        self._reader = tf.train.load_checkpoint(os.path.join(folder, "variables", "variables"))
        self._classes = Manifest.load(folder).classes, task.classes
        self._old_rows = (RowNames.find(folder) or RowNames()).by_key
        self._new_rows = task.row_names()

    def has(self, variable: tf.Variable) -> bool:
        name = sessions.variable_name(variable)
        return name != tf.compat.v1.GraphKeys.GLOBAL_STEP and self._reader.has_tensor(name)

    def remap(self, name: str, fresh: npt.NDArray[Any], per_class: bool) -> npt.NDArray[Any] | None:
        """`fresh`, overwritten wherever the served model has a value. None if the shapes clash."""
        old = np.asarray(self._reader.get_tensor(name))
        if old.ndim != fresh.ndim or old.ndim == 0:
            return old if old.shape == fresh.shape else None
        axis_names: dict[int, tuple[Sequence[str], Sequence[str]]] = {}
        if per_class and (old.shape[-1], fresh.shape[-1]) == tuple(map(len, self._classes)):
            axis_names[old.ndim - 1] = self._classes
        for key, names in self._new_rows.items():
            if key in name and len(names) == len(fresh):
                if len(self._old_rows.get(key, ())) != len(old):
                    return None
                axis_names[0] = self._old_rows[key], names

        sources, targets = [], []
        for axis, (before, after) in enumerate(zip(old.shape, fresh.shape, strict=True)):
            if axis not in axis_names and before != after:
                return None
            source, target = _matches(*axis_names.get(axis, (range(before), range(after))))
            sources.append(source)
            targets.append(target)
        value = fresh.copy()
        value[np.ix_(*targets)] = old[np.ix_(*sources)]
        return value


def _per_class_variables(graph: tf.Graph) -> set[str]:
    """The variables whose last axis is the classes. A hidden layer may have the same width."""
    logits, *_ = graph.get_collection(model_fn.LOGITS)
    reached, pending = set(), [logits.op]
    while pending:
        if (op := pending.pop()) in reached:
            continue
        reached.add(op)
        # A product has the last axis of its second factor.
        for source in op.inputs[1:] if "MatMul" in op.type or "Conv" in op.type else op.inputs:
            if source.dtype == tf.resource or source.shape[-1:].is_compatible_with(
                logits.shape[1:]
            ):
                pending.append(source.op)
    return {op.name for op in reached if op.type == "VarHandleOp"}


def _matches(old: Sequence[Any], new: Sequence[Any]) -> tuple[list[int], list[int]]:
    """The indices, in `old` and in `new`, of the names that both have."""
    places = {name: index for index, name in enumerate(old)}
    targets = [index for index, name in enumerate(new) if name in places]
    return [places[new[index]] for index in targets], targets
