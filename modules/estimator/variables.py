"""Reads and sets variables, mirrored or not, in a graph that takes no new ops."""

from collections.abc import Mapping
from typing import Any

import numpy.typing as npt
import tensorflow as tf

Values = Mapping[tf.Variable, npt.NDArray[Any]]


def name(variable: tf.Variable) -> str:
    """As a checkpoint has it."""
    return str(variable.name).rpartition(":")[0]


def read(session: tf.compat.v1.Session, variable: tf.Variable) -> Any:
    return session.run(_copies(variable)[0])


def steps_done(session: tf.compat.v1.Session) -> int:
    return int(read(session, tf.compat.v1.train.get_global_step(session.graph)))


def assign(session: tf.compat.v1.Session, values: Values) -> None:
    """Runs the variables' initializers with these values in place of their own."""
    setters = {copy.initializer: value for v, value in values.items() for copy in _copies(v)}
    if setters:
        session.run(list(setters), {op.inputs[1]: value for op, value in setters.items()})


def _copies(variable: tf.Variable) -> tuple[tf.Variable, ...]:
    mirrored = isinstance(variable, tf.distribute.DistributedValues)
    return tuple(variable.values) if mirrored else (variable,)
