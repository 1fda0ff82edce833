"""Graph-mode sessions: running a dataset out, and reading and setting variables in place."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy.typing as npt
import tensorflow as tf

Values = Mapping[tf.Variable, npt.NDArray[Any]]


def on_cpu(optimise: bool = False) -> tf.compat.v1.Session:
    """With a new graph. Only for a large network does rewriting that save the time it takes."""
    config = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
    config.graph_options.rewrite_options.disable_meta_optimizer = not optimise
    return tf.compat.v1.Session(graph=tf.Graph(), config=config)


def batches(session: tf.compat.v1.Session, fetches: Any) -> Iterator[Any]:
    """Runs the fetches until the dataset that they read ends."""
    with contextlib.suppress(tf.errors.OutOfRangeError):
        while True:
            yield session.run(fetches)


def variable_name(variable: tf.Variable) -> str:
    """As a checkpoint has it."""
    return str(variable.name).rpartition(":")[0]


def read(session: tf.compat.v1.Session, variable: tf.Variable) -> Any:
    return session.run(_copies(variable)[0])


def steps_done(session: tf.compat.v1.Session) -> int:
    return int(read(session, tf.compat.v1.train.get_global_step(session.graph)))


def assign(session: tf.compat.v1.Session, values: Values) -> None:
    """Feeds the variables' initializers, mirrored or not, since the graph may take no new ops."""
    setters = {copy.initializer: value for v, value in values.items() for copy in _copies(v)}
    if setters:
        session.run(list(setters), {op.inputs[1]: value for op, value in setters.items()})


def _copies(variable: tf.Variable) -> tuple[tf.Variable, ...]:
    mirrored = isinstance(variable, tf.distribute.DistributedValues)
    return tuple(variable.values) if mirrored else (variable,)
