"""Finds the devices, and chooses how to compute on them."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import tensorflow as tf

from tidegate.config import Train
from tidegate.errors import InputError


@dataclasses.dataclass(frozen=True)
class Devices:
    gpus: int = 0
    cpus: int = 1
    """Above 1 only where TensorFlow was told to split the CPU into logical devices."""
    workers: int = 1
    precision: str = "float32"
    xla: bool = False

    @property
    def local(self) -> list[str]:
        if self.gpus:
            return [f"/gpu:{index}" for index in range(self.gpus)]
        return [f"/cpu:{index}" for index in range(self.cpus if self.workers == 1 else 1)]

    @property
    def replicas(self) -> int:
        return self.workers * len(self.local)

    def __str__(self) -> str:
        kind, count = "GPU" if self.gpus else "CPU", len(self.local)
        parts = [kind if count == 1 else f"{count} {kind}s"]
        if self.workers > 1:
            parts = [f"{self.workers} workers with {count} {kind}{'s' * (count > 1)} each"]
        if self.precision != "float32":
            parts.append(f"mixed precision ({self.precision.removeprefix('mixed_')})")
        return ", ".join([*parts, "XLA"] if self.xla else parts)

    def strategy(self) -> tf.distribute.Strategy | None:
        if self.workers > 1:
            return tf.compat.v1.distribute.experimental.MultiWorkerMirroredStrategy()
        return tf.compat.v1.distribute.MirroredStrategy(self.local) if self.replicas > 1 else None

    def session_config(self, training: bool, light: bool = False) -> tf.compat.v1.ConfigProto:
        """A `light` network's ops are so small that handing one to a thread costs more than it."""
        config = tf.compat.v1.ConfigProto(
            allow_soft_placement=True, device_count={"CPU": self.cpus, "GPU": self.gpus}
        )
        config.gpu_options.allow_growth = True
        config.experimental.disable_thread_spinning = True
        if light and not self.gpus and self.replicas == 1:
            config.inter_op_parallelism_threads = -1  # The caller's own.
            config.intra_op_parallelism_threads = 1
        options = config.graph_options
        compiled = self.xla and training
        # On a CPU, rewriting the graph takes longer than the rewrites save. XLA needs them to
        # keep each device's ops apart.
        options.rewrite_options.disable_meta_optimizer = not (self.gpus or compiled)
        if compiled:
            # Under a strategy `jit_compile` fails, so the session picks what to compile.
            options.optimizer_options.global_jit_level = tf.compat.v1.OptimizerOptions.ON_1
            options.optimizer_options.cpu_global_jit = not self.gpus
        return config


def find(train: Train, workers: int = 1, heavy: bool = False) -> Devices:
    """`heavy` networks get mixed precision and XLA by default when there is a GPU."""
    gpus = usable_gpus(train)
    fast = heavy and bool(gpus)
    return Devices(
        gpus=len(tf.config.list_logical_devices("GPU")) if gpus else 0,
        cpus=len(tf.config.get_logical_device_configuration(_cpu()) or [None]),
        workers=workers,
        precision=train.precision or (_fastest_precision(gpus) if fast else "float32"),
        xla=fast if train.xla is None else train.xla,
    )


def usable_gpus(train: Train) -> list[tf.config.PhysicalDevice]:
    """Raises an InputError if the settings demand a GPU and there is none."""
    gpus = [] if train.device == "cpu" else list(tf.config.get_visible_devices("GPU"))
    if train.device == "gpu" and not gpus:
        raise InputError(
            "train.device is gpu, but TensorFlow finds no GPU.\n"
            "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES and install tidegate[gpu], "
            "or set train.device to auto."
        )
    return gpus


def all_reduce(how: Literal["SUM", "MEAN"], values: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """Like `ReplicaContext.all_reduce`, but with no gradient, which fails in a v1 graph."""
    context = tf.distribute.get_replica_context()
    if context.num_replicas_in_sync == 1:
        return list(values)

    def reduce(strategy: tf.distribute.Strategy, *parts: tf.Tensor) -> Any:
        return strategy.extended.batch_reduce_to(how, [(part, part) for part in parts])

    return [tf.stop_gradient(value) for value in context.merge_call(reduce, tuple(values))]


@contextlib.contextmanager
def precision(name: str) -> Iterator[None]:
    """Sets the precision policy of the Keras layers created inside the block."""
    before = tf.keras.mixed_precision.global_policy()
    tf.keras.mixed_precision.set_global_policy(name)
    try:
        yield
    finally:
        tf.keras.mixed_precision.set_global_policy(before)


def _cpu() -> tf.config.PhysicalDevice:
    return tf.config.list_physical_devices("CPU")[0]


def _fastest_precision(gpus: list[tf.config.PhysicalDevice]) -> str:
    """Tensor cores came with compute capability 7, and bfloat16 with 8."""
    details = map(tf.config.experimental.get_device_details, gpus)
    oldest, _ = min(detail.get("compute_capability", (0, 0)) for detail in details)
    return "mixed_bfloat16" if oldest >= 8 else "mixed_float16" if oldest == 7 else "float32"
