"""The workers that TF_CONFIG names, and their heartbeats in the run root.

TensorFlow connects workers only while they train, and waits forever for one that has died. So each
worker also keeps rewriting a small file with its state. Nothing here imports TensorFlow.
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
    """Another worker failed, stopped sending heartbeats or never started."""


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
    """Hides TF_CONFIG unless `shown`, so that an Estimator runs on this worker alone."""
    hidden = None if shown else os.environ.pop(_VARIABLE, None)
    try:
        yield
    finally:
        if hidden is not None:
            os.environ[_VARIABLE] = hidden


class Heartbeat(Value):
    """The content of a worker's file."""

    token: str
    """Unique to a process, so that a file left by an earlier run is not taken for a worker."""
    beat: int = 0
    state: Literal["running", "ended", "failed"] = "running"
    admitted: tuple[str, ...] = ()
    """From the chief: the tokens of this run's workers."""
    order: str | None = None
    """From the chief, while it trains: what to train."""


class Member:
    """This process as a member of the cluster. Sends heartbeats inside a `with` block."""

    def __init__(self, cluster: Cluster, root: str) -> None:
        self.cluster, self._folder = cluster, os.path.join(root, "cluster")
        self._own = Heartbeat(token=uuid.uuid4().hex)
        self._last_seen: dict[str, tuple[Heartbeat, float]] = {}
        self._stopped, self._lock = threading.Event(), threading.Lock()
        self._thread = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> "Member":
        self._publish()
        self._thread.start()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._stopped.set()
        self._thread.join()
        self._publish(state="failed" if error_type else "ended", order=None)

    def admit_workers(self) -> None:
        """Waits for every worker, since one that started after the chief ended would hang."""
        tokens = []
        for name in self.cluster.members[1:]:
            first = self._read(name)
            beat = self._await(name, lambda s, first=first: s != first and s.state == "running")
            tokens.append(beat.token)
        self._publish(admitted=tuple(tokens))

    def train_together(self, order: str, train: Callable[[], None]) -> None:
        """Trains as the chief. Raises a WorkerLostError if a worker stops."""
        self._publish(order=order)
        training = _in_background(train)
        while not _is_done(training):
            for name in self.cluster.members[1:]:
                if not self._is_running(name):
                    # The chief may be about to fail for the same reason, with a better message.
                    if _is_done(training, 3 * BEAT_SECONDS):
                        break
                    raise WorkerLostError(
                        f"{name} stopped during training; its own output says why. "
                        "Start all workers again, and they resume from the last checkpoint."
                    )
        training.result()
        self._publish(order=None)
        # They may still be writing in the folder that the chief is about to remove.
        while any(map(self._is_running, self.cluster.members[1:])):
            time.sleep(BEAT_SECONDS / 3)

    def assist(self, train: Callable[[str], None]) -> None:
        """Trains as a worker. Returns when the chief finishes, fails or falls silent."""
        chief = self.cluster.chief
        self._await(chief, lambda beat: self._own.token in beat.admitted)
        training = None
        while (beat := self._latest(chief)) and self._own.token in beat.admitted:
            if beat.state != "running":
                return
            if training and not beat.order:
                _is_done(training, SILENCE_SECONDS)
                return
            if beat.order and not training:
                training = _in_background(functools.partial(train, beat.order))
            if training and training.done():
                training.result()
            time.sleep(BEAT_SECONDS / 3)

    def _await(self, name: str, wanted: Callable[..., bool]) -> Heartbeat:
        deadline = time.monotonic() + ARRIVAL_SECONDS
        while not ((beat := self._read(name)) and wanted(beat)):
            if time.monotonic() > deadline:
                raise WorkerLostError(
                    f"{name} has not come after {ARRIVAL_SECONDS} seconds. Run the same command "
                    f"on every worker, with a root that all share ({self._folder})."
                )
            time.sleep(BEAT_SECONDS / 3)
        return beat

    def _is_running(self, name: str) -> bool:
        beat = self._latest(name)
        return beat is not None and beat.state == "running"

    def _latest(self, name: str) -> Heartbeat | None:
        """A worker's heartbeat, or None if it has not changed for too long by the local clock."""
        last, since = self._last_seen.get(name, (None, time.monotonic()))
        beat = self._read(name) or last
        if beat is not None and beat != last:
            self._last_seen[name] = beat, (since := time.monotonic())
        return beat if time.monotonic() - since < SILENCE_SECONDS else None

    def _read(self, name: str) -> Heartbeat | None:
        with contextlib.suppress(OSError, ValueError):
            return Heartbeat.model_validate_json(files.read(self._path(name)))
        return None

    def _publish(self, **changes: object) -> None:
        with self._lock:
            self._own = self._own.model_copy(update={**changes, "beat": self._own.beat + 1})
            files.write(self._path(self.cluster.me), self._own.model_dump_json())

    def _beat(self) -> None:
        while not self._stopped.wait(BEAT_SECONDS):
            with contextlib.suppress(OSError):
                self._publish()

    def _path(self, name: str) -> str:
        return os.path.join(self._folder, f"{name}.json")


# Set while this process is the chief. TFX can pass the Trainer only JSON.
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
