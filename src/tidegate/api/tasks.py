"""What a worker does for each function of the API. Only the worker's process imports this."""

import contextlib
import logging
import os
import signal
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tidegate import files
from tidegate.api import frames, results
from tidegate.api.display import Line
from tidegate.api.frames import Held
from tidegate.api.worker import Reply, Request
from tidegate.config import Config, database_urls
from tidegate.errors import InputError, RootBusyError
from tidegate.pipeline import commands, overrides, process, steps
from tidegate.pipeline.job import Flags
from tidegate.pipeline.progress import Progress, StepLine
from tidegate.pipeline.result import Result
from tidegate.pipeline.root import Root
from tidegate.pipeline.root.versions import FRAMES
from tidegate.pipeline.runner import preflight
from tidegate.records.manifest import Manifest
from tidegate.records.survey import Survey
from tidegate.records.training import PROGRESS

if TYPE_CHECKING:
    from tidegate.scoring import Scorer

Fields = dict[str, Any]
Keys = Sequence[str]

_MOST_MODELS = 4


def serve(descriptor: int) -> None:
    process.end_gently()
    threading.Thread(target=_end_with_the_caller, daemon=True).start()
    connection, turn = Connection(descriptor), threading.Lock()

    def send(message: Line | Reply) -> None:
        with turn, contextlib.suppress(OSError):  # The run must record its end, heard or not.
            connection.send(message)

    tasks = _Tasks(_Relay(send))
    with contextlib.suppress(EOFError, OSError, KeyboardInterrupt):
        while request := connection.recv():
            send(_answer(tasks, request))


def _end_with_the_caller() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def _answer(tasks: "_Tasks", request: Request) -> Reply:
    try:
        os.chdir(request.folder)
        for name in os.environ.keys() - request.environment.keys():
            del os.environ[name]
        os.environ.update(request.environment)
        database_urls.WRITTEN.update(request.passwords)
        return Reply(getattr(tasks, request.task)(**request.arguments))
    # As their base classes, since the caller would have to import a subclass's module.
    except InputError as error:
        return Reply(error=InputError(str(error)))
    except RootBusyError as error:
        return Reply(error=RootBusyError(str(error)))
    except Exception as error:
        failure = results.Result(**dict(Result.of_error(error)))
        with contextlib.suppress(OSError), open(process.spare_log(), "a", encoding="utf-8") as log:
            traceback.print_exception(error, file=log)
            failure = failure.model_copy(update={"log": log.name})
        return Reply(error=results.FailedError(failure))


class _Tasks:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._models: dict[tuple[str, str | None], Scorer] = {}

    def init(
        self, source: str, out: Path, force: bool, held: Held, options: Fields
    ) -> Sequence[str]:
        folder = str(out.parent)
        new = [path for name in held if not os.path.exists(path := os.path.join(folder, name))]
        try:
            with commands.writing(out):
                place = _stored(held, folder)
            options["eval_source"] = options["eval_source"] and place(options["eval_source"])
            with _named_plainly(held, folder) as plainly:
                found = commands.init(place(source), out, force=force, **options)
        except BaseException:
            for path in filter(os.path.exists, new):
                os.remove(path)
            raise
        return plainly(found)

    def check(self, config: Config, held: Held) -> Survey:
        with _in_scratch(held) as (folder, plainly):
            found = commands.check(_moved(config, held, folder))
        return found.model_copy(update={"warnings": plainly(found.warnings)})

    def run(self, config: Config, root: str | None, held: Held, flags: Fields) -> Fields:
        place = Root.of(config, root)
        _keep(held, place)
        place = Root.of(_moved(config, held, place / FRAMES), root)
        return dict(commands.run(place, Flags(**flags), self._progress))

    def promote(
        self, config: Config, root: str | None, overridden: Keys, number: int, skip_comparison: bool
    ) -> Fields:
        flags = Flags(skip_comparison=skip_comparison)
        place = _opened("promote", config, root, overridden, number)
        return dict(commands.promote(place, number, flags, self._progress))

    def rollback(
        self, config: Config, root: str | None, overridden: Keys, to: int | None
    ) -> Fields:
        restored = commands.rollback(place := _opened("rollback", config, root, overridden), to)
        export = place.serving.path(restored.version)
        return dict(
            Result(
                status="pushed",
                version=restored.version,
                export=export,
                metrics=Manifest.load(export).metrics,
                warnings=restored.warnings,
            )
        )

    def runs(self, config: Config, root: str | None, overridden: Keys) -> list[Fields]:
        return commands.runs(_opened("runs", config, root, overridden))

    def monitor(
        self,
        config: Config,
        root: str | None,
        overridden: Keys,
        source: str,
        held: Held,
        query: str | None,
    ) -> Fields:
        place = _opened("monitor", config, root, overridden).used()
        return dict(
            commands.monitor(place, _keep(held, place)(source), self._progress, query=query)
        )

    def predict(
        self,
        config: Config,
        root: str | None,
        overridden: Keys,
        source: str,
        held: Held,
        options: Fields,
    ) -> frames.Answer:
        place = _opened("predict", config, root, overridden, options["version"])
        with _in_scratch(held) as (folder, plainly):
            source = os.path.join(folder, source) if held else source
            out = os.path.join(folder, "predictions.parquet")
            done = commands.predict(place, source, out, models=self._model, **options)
            assert done.version
            classes = Manifest.load(place.serving.path(done.version)).classes
            return frames.Answer(files.read(out), done.version, classes, plainly(done.warnings))

    def _model(self, export: str) -> "Scorer":
        from tidegate.scoring import Scorer

        # A root may be deleted and made again, with another model under the same number.
        key = export, Manifest.load(export).model_digest
        self._models[key] = self._models.pop(key) if key in self._models else Scorer(export)
        if len(self._models) > _MOST_MODELS:
            self._models.pop(next(iter(self._models))).close()
        return self._models[key]


def _opened(
    command: str, config: Config, root: str | None, overridden: Keys, number: int | None = None
) -> Root:
    overrides.refuse_ignored(command, place := Root.of(config, root), overridden, number)
    return place


def _stored(held: Held, folder: str) -> Callable[[str], str]:
    """Returns what gives a source's path from now on."""
    for name, content in held.items():
        # One that is there keeps its time, from which `data.max_age` may count.
        if not files.is_file(path := os.path.join(folder, name)):
            files.write(path, content)
    return lambda source: os.path.join(folder, source) if source in held else source


def _keep(held: Held, root: Root) -> Callable[[str], str]:
    """In the root, since a step's cache key has the path, and Beam's workers must reach it."""
    preflight.check_root_path(root)
    try:
        with root.privately():
            return _stored(held, root / FRAMES)
    except OSError as error:
        raise InputError(
            f"{root.path} cannot be a run root: {error.strerror}. Choose another root."
        ) from None


def _moved(config: Config, held: Held, folder: str) -> Config:
    return Config.model_validate(frames.moved(config.as_dict(), held, folder))


Plainly = Callable[[Sequence[str]], tuple[str, ...]]


@contextlib.contextmanager
def _in_scratch(held: Held) -> Iterator[tuple[str, Plainly]]:
    with tempfile.TemporaryDirectory(prefix="tidegate-") as folder:
        _stored(held, folder)
        with _named_plainly(held, folder) as plainly:
            yield folder, plainly


@contextlib.contextmanager
def _named_plainly(held: Held, folder: str) -> Iterator[Plainly]:
    """Keeps the paths of files that the user has never seen out of messages."""

    def plain(sentence: str) -> str:
        for name in held:
            sentence = sentence.replace(os.path.abspath(os.path.join(folder, name)), "DataFrame")
        return sentence

    try:
        yield lambda sentences: tuple(map(plain, sentences))
    except InputError as error:
        raise InputError(plain(str(error))) from None


class _Relay(Progress):
    def __init__(self, send: Callable[[Line], None]) -> None:
        self._send = send

    def running(self, name: str, run: int, log: str) -> contextlib.AbstractContextManager[None]:
        return process.capture_output(log)

    def loading(self) -> contextlib.AbstractContextManager[None]:
        return process.heavy_imports()

    @contextlib.contextmanager
    def step(self, name: str) -> Iterator[StepLine]:
        line, start = StepLine(), time.monotonic()
        self._send(Line(name, "running", steps.named(name).title))
        PROGRESS.addHandler(handler := _Steps(name, self._send))
        try:
            yield line
        except BaseException:
            self._send(Line(name, "failed"))
            raise
        finally:
            PROGRESS.removeHandler(handler)
        took = "cached" if line.cached else f"{time.monotonic() - start:.1f} s"
        gist = "".join(filter(str.isprintable, line.gist(name).partition("\n")[0]))
        self._send(Line(name, "passed" if line.passed else "failed", gist, took))


class _Steps(logging.Handler):
    def __init__(self, step: str, send: Callable[[Line], None]) -> None:
        super().__init__()
        self._step, self._send, self._last = step, send, 0.0

    def emit(self, record: logging.LogRecord) -> None:
        match record.args:
            case (int(done), int(total), _) if total and record.created > self._last + 0.25:
                self._last = record.created
                self._send(Line(self._step, "running", record.getMessage(), share=done / total))
