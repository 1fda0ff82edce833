"""The workers that TF_CONFIG names, and how they keep in touch through the run root.

TensorFlow connects them only while they train, and waits for ever on one that is gone. So each
also keeps rewriting a small file, which tells the others that it lives and what it is doing.
Nothing here imports TensorFlow.
"""

import contextlib
import contextvars
import dataclasses
import functools
import json
import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from typing import Literal

from tidegate import files
from tidegate.errors import InputError
from tidegate.records.base import Value

# An object store takes one write a second to the same name.
BEAT_SECONDS = 1.5
SILENCE_SECONDS = 120
ARRIVAL_SECONDS = 900

_VARIABLE = "TF_CONFIG"


class WorkerLostError(Exception):
    """Another process of the cluster failed, fell silent or never came."""


@dataclasses.dataclass(frozen=True)
class Cluster:
    members: tuple[str, ...]
    """Such as "worker-1". The first is the chief."""
    me: str

    @property
    def chief(self) -> str:
        return self.members[0]


def find() -> Cluster | None:
    """None unless TF_CONFIG names several processes."""
    try:
        described = json.loads(os.environ.get(_VARIABLE) or "{}")
        jobs = {job: len(hosts) for job, hosts in described.get("cluster", {}).items() if hosts}
        if sum(jobs.values()) < 2:
            return None
        me = f"{described['task']['type']}-{described['task'].get('index', 0)}"
    except (ValueError, KeyError, AttributeError, TypeError):
        raise InputError(
            f"{_VARIABLE} cannot be read. Write it as "
            '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}.'
        ) from None
    if others := jobs.keys() - {"chief", "worker"}:
        raise InputError(
            f'{_VARIABLE} has a job "{min(others)}". Use only "worker" and at most one "chief": '
            "every process trains, and the chief evaluates."
        )
    members = tuple(f"{job}-{n}" for job in ("chief", "worker") for n in range(jobs.get(job, 0)))
    if me not in members:
        raise InputError(f"{_VARIABLE}: the task {me} is not in the cluster. Correct its index.")
    return Cluster(members, me)


@contextlib.contextmanager
def visible(shown: bool) -> Iterator[None]:
    """Hides TF_CONFIG unless `shown`, from Estimators that are to work alone."""
    hidden = None if shown else os.environ.pop(_VARIABLE, None)
    try:
        yield
    finally:
        if hidden is not None:
            os.environ[_VARIABLE] = hidden


class Sign(Value):
    """A process's file."""

    token: str
    """New with every process, so that a file from an earlier run misleads nobody."""
    beat: int = 0
    state: Literal["running", "ended", "failed"] = "running"
    admitted: tuple[str, ...] = ()
    """From the chief: the tokens of this run's workers."""
    order: str | None = None
    """From the chief, while it trains: what to train."""


class Member:
    """This process's place in the cluster. It shows signs of life while it is entered."""

    def __init__(self, cluster: Cluster, root: str) -> None:
        self.cluster, self._folder = cluster, os.path.join(root, "cluster")
        self._sign = Sign(token=uuid.uuid4().hex)
        self._heard: dict[str, tuple[Sign, float]] = {}
        self._left, self._writing = threading.Event(), threading.Lock()
        self._heart = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> "Member":
        self._say()
        self._heart.start()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._left.set()
        self._heart.join()
        self._say(state="failed" if error_type else "ended", order=None)

    def admit_workers(self) -> None:
        """Waits for them all, since one that came after the chief had left would wait in vain."""
        tokens = []
        for name in self.cluster.members[1:]:
            first = self._read(name)
            sign = self._await(name, lambda s, first=first: s != first and s.state == "running")
            tokens.append(sign.token)
        self._say(admitted=tuple(tokens))

    def train_together(self, order: str, train: Callable[[], None]) -> None:
        """The chief's part. Raises a WorkerLostError rather than wait for a worker that is gone."""
        self._say(order=order)
        training = _in_background(train)
        while not _is_done(training):
            for name in self.cluster.members[1:]:
                if not self._is_running(name):
                    # What stopped the worker may be about to stop the chief, with more to say.
                    if _is_done(training, 3 * BEAT_SECONDS):
                        break
                    raise WorkerLostError(
                        f"{name} stopped during training; its own output says why. "
                        "Start all workers again, and they resume from the last checkpoint."
                    )
        training.result()
        self._say(order=None)
        # They may still be writing in the folder that the chief is about to remove.
        while any(map(self._is_running, self.cluster.members[1:])):
            time.sleep(BEAT_SECONDS / 3)

    def assist(self, train: Callable[[str], None]) -> None:
        """A worker's part. Returns once the chief has no more use for it, however that comes."""
        chief = self.cluster.chief
        self._await(chief, lambda sign: self._sign.token in sign.admitted)
        training = None
        while (sign := self._living(chief)) and self._sign.token in sign.admitted:
            if sign.state != "running":
                return
            if training and not sign.order:
                _is_done(training, SILENCE_SECONDS)
                return
            if sign.order and not training:
                training = _in_background(functools.partial(train, sign.order))
            if training and training.done():
                training.result()
            time.sleep(BEAT_SECONDS / 3)

    def _await(self, name: str, wanted: Callable[..., bool]) -> Sign:
        deadline = time.monotonic() + ARRIVAL_SECONDS
        while not ((sign := self._read(name)) and wanted(sign)):
            if time.monotonic() > deadline:
                raise WorkerLostError(
                    f"{name} has not come after {ARRIVAL_SECONDS} seconds. Run the same command "
                    f"on every worker, with a root that all share ({self._folder})."
                )
            time.sleep(BEAT_SECONDS / 3)
        return sign

    def _is_running(self, name: str) -> bool:
        sign = self._living(name)
        return sign is not None and sign.state == "running"

    def _living(self, name: str) -> Sign | None:
        """Its sign, unless that has not changed for too long by this process's own clock."""
        last, since = self._heard.get(name, (None, time.monotonic()))
        sign = self._read(name) or last
        if sign is not None and sign != last:
            self._heard[name] = sign, (since := time.monotonic())
        return sign if time.monotonic() - since < SILENCE_SECONDS else None

    def _read(self, name: str) -> Sign | None:
        with contextlib.suppress(OSError, ValueError):
            return Sign.model_validate_json(files.read(self._path(name)))
        return None

    def _say(self, **news: object) -> None:
        with self._writing:
            self._sign = self._sign.model_copy(update={**news, "beat": self._sign.beat + 1})
            files.write(self._path(self.cluster.me), self._sign.model_dump_json())

    def _beat(self) -> None:
        while not self._left.wait(BEAT_SECONDS):
            with contextlib.suppress(OSError):
                self._say()

    def _path(self, name: str) -> str:
        return os.path.join(self._folder, f"{name}.json")


# Set while this process leads a cluster. TFX hands the Trainer nothing but JSON.
LEADER: contextvars.ContextVar[Member | None] = contextvars.ContextVar("leader", default=None)


def _in_background(work: Callable[[], object]) -> Future[object]:
    """In a daemon thread, because a step that waits for a lost worker cannot be interrupted."""
    future: Future[object] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _is_done(future: Future[object], seconds: float = BEAT_SECONDS) -> bool:
    return bool(wait([future], seconds).done)
