"""Keeps the highest version loaded. A new one takes over only when it is whole and has answered."""

import contextlib
import gc
import threading
from collections.abc import Callable, Iterator

from tidegate.errors import InputError
from tidegate.pipeline.result import Result
from tidegate.pipeline.serve.version import Version
from tidegate.releases.serving import Serving

_SECONDS_BETWEEN_LOOKS, _SECONDS_AFTER_FAILURE = 1, 5


class Follower:
    def __init__(self, serving: Serving, number: int, tell: Callable[[str], None]) -> None:
        self._serving, self._tell = serving, tell
        self._problem: str | None = None
        self._has_retired = False
        try:
            self.version = self._load(number)
        except Exception as error:
            raise InputError(
                f"Version {number} cannot be served. {_why(error)}\n"
                "Restore it, or go back with `tidegate rollback`."
            ) from error

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        stop = threading.Event()

        def follow() -> None:
            while not stop.wait(
                _SECONDS_AFTER_FAILURE if self._problem else _SECONDS_BETWEEN_LOOKS
            ):
                self.look()

        (thread := threading.Thread(target=follow)).start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def look(self) -> None:
        """Whatever goes wrong, the version that is loaded goes on answering."""
        if self._has_retired:
            # A graph is full of cycles, and so would outlast its last request by hours.
            gc.collect()
        before, problem = self.version, None
        try:
            if (number := self._serving.current()) and not self._is_loaded(number):
                self.version = self._load(number)
                self._tell(f"Version {number} is in service.")
        except Exception as error:
            problem = f"Still serving version {before.number}. {_why(error)}"
            if problem != self._problem:
                self._tell(problem)
        self._problem, self._has_retired = problem, self.version is not before

    def _is_loaded(self, number: int) -> bool:
        """A root that was deleted and made again has other models under the same numbers."""
        loaded = self.version
        return number == loaded.number and self._serving.manifest(number) == loaded.manifest

    def _load(self, number: int) -> Version:
        folder = self._serving.path(number)
        if not self._serving.manifest(number):
            raise InputError(f"{folder} has no readable manifest.")
        if path := self._serving.damaged_file(number):
            raise InputError(f"{path} is incomplete, damaged or missing.")
        return Version(number, folder)


def _why(error: Exception) -> str:
    return Result.of_error(error).reasons[0]
