"""All that the scorer uses of TensorFlow's private API. A test fails when it moves."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy.typing as npt


def prepared(
    session: Any, feeds: Iterable[str], fetches: Iterable[str]
) -> Callable[..., list[npt.NDArray[Any]]]:
    """A function of arrays that have the feeds' own dtypes.

    `Session.run` looks up each tensor on each call, which is a third of a small request's time.
    The public `make_callable` does the same wherever there are feeds.
    """
    from tensorflow.core.protobuf.config_pb2 import CallableOptions

    options = CallableOptions(feed=feeds, fetch=fetches)
    call: Callable[..., list[npt.NDArray[Any]]] = session._make_callable_from_options(options)
    return call
