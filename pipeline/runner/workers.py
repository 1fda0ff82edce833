"""A run on several machines. Each runs the same command, and TF_CONFIG tells them apart."""

import contextlib
from collections.abc import Iterator

from tidegate import files
from tidegate.config import Config
from tidegate.modules.estimator import cluster


def is_non_chief() -> bool:
    """Whether this process is a worker other than the chief, and so only trains."""
    workers = cluster.find()
    return workers is not None and workers.me != workers.chief


def train_with_chief(config: Config, root: str) -> None:
    """Trains with the chief if it trains. Returns also when it ends without training, or fails."""
    workers = cluster.find()
    assert workers, "Only a worker of a cluster can assist."
    require_devices(config)

    def train(request: str) -> None:
        from tidegate.modules import trainer

        trainer.assist(request, workers)

    with files.privately(root), cluster.Member(workers, root) as member:
        member.assist(train)


@contextlib.contextmanager
def as_chief(root: str) -> Iterator[None]:
    """Held by the chief around its run. It first waits for every worker to arrive."""
    workers = cluster.find()
    if workers is None:
        yield
        return
    with files.privately(root), cluster.Member(workers, root) as member:
        member.admit_workers()
        token = cluster.LEADER.set(member)
        try:
            yield
        finally:
            cluster.LEADER.reset(token)


def require_devices(config: Config) -> None:
    """Raises an InputError if the config demands a GPU and there is none."""
    if config.train.device == "gpu":
        from tidegate.modules import devices

        devices.usable_gpus(config.train)
