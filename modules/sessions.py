"""Graph-mode sessions: iterating over a dataset, and reading and setting variables."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy.typing as npt
import tensorflow as tf

Values = Mapping[tf.Variable, npt.NDArray[Any]]


def on_cpu(optimise: bool = False) -> tf.compat.v1.Session:
    """A session with a new graph. Grappler repays its time only for a large network."""
    config = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
    config.experimental.disable_thread_spinning = True
    config.graph_options.rewrite_options.disable_meta_optimizer = not optimise
    return tf.compat.v1.Session(graph=tf.Graph(), config=config)


def batches(session: tf.compat.v1.Session, fetches: Any) -> Iterator[Any]:
    """Runs the fetches until the dataset that they read ends."""
    with contextlib.suppress(tf.errors.OutOfRangeError):
        while True:
            yield session.run(fetches)


def variable_name(variable: tf.Variable) -> str:
    """The variable's key in a checkpoint."""
    return str(variable.name).rpartition(":")[0]


def read(session: tf.compat.v1.Session, variable: tf.Variable) -> Any:
    return session.run(_copies(variable)[0])


def steps_done(session: tf.compat.v1.Session) -> int:
    return int(read(session, tf.compat.v1.train.get_global_step(session.graph)))


def assign(session: tf.compat.v1.Session, values: Values) -> None:
    """Sets variables by feeding their initializers, since a finalized graph takes no new ops."""
    setters = {copy.initializer: value for v, value in values.items() for copy in _copies(v)}
    if setters:
        session.run(list(setters), {op.inputs[1]: value for op, value in setters.items()})


def _copies(variable: tf.Variable) -> tuple[tf.Variable, ...]:
    mirrored = isinstance(variable, tf.distribute.DistributedValues)
    return tuple(variable.values) if mirrored else (variable,)
