"""What an operation or a pod sets for its whole process, and the runner never does."""

import contextlib
import gc
import os
import signal
from collections.abc import Iterator

from tidegate.config import Config


def set_environment(config: Config, root: str, source: str = "") -> None:
    """Call it before TFX is imported."""
    isolate(config, root, source)
    share_gpus(config)


def isolate(config: Config, root: str, source: str = "") -> None:
    """Keeps a job that uses no cloud from looking for one.

    Google's libraries ask a metadata server for credentials, which on a cloud machine is the
    way to get them, and anywhere else a wait for nothing. `source` is a command's INPUT.
    """
    settings = config.model_dump_json(include={"data", "model"})
    if config.beam.runner != "dataflow" and "gs://" not in settings + root + source:
        os.environ.setdefault("NO_GCE_CHECK", "true")


def share_gpus(config: Config) -> None:
    # Transform runs in the Trainer's process, and would otherwise take all of a GPU's memory.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if config.train.device == "cpu":
        # A cluster's strategy would take any GPU that it sees.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


def end_gently() -> None:
    """A scheduler's SIGTERM then ends a run as Ctrl-C does, with its result recorded."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@contextlib.contextmanager
def heavy_imports() -> Iterator[None]:
    """TFX's imports make a million lasting objects, which the collector would scan for ever."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(50_000)
        gc.enable()
