"""Runs work on Beam and returns its results to the step, which Beam itself cannot do."""

import copy
import dataclasses
import os
import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import apache_beam as beam

from tidegate import files
from tidegate.errors import InputError

Pipelines = Callable[[], beam.Pipeline]
Result = TypeVar("Result")
# A name that sorts in the order of the items, and the item.
_Named = tuple[str, Any]


def factory(template: beam.Pipeline) -> Pipelines:
    """Lets a step run several jobs, where TFX hands it a single pipeline."""
    # Beam removes a pipeline's temporary folder when it has run, and this one never will.
    files.remove(template.local_tempdir)
    # A runner writes into its options (Dataflow, the job's name), so each job gets its own.
    return lambda: beam.Pipeline(options=copy.deepcopy(template.options))


def run_each(
    pipeline: beam.Pipeline,
    name: str,
    work: Callable[[Any], Result],
    items: Iterable[Any],
    scratch: str,
    *,
    divide: Callable[[Any], Iterable[Any]] | None = None,
    when_done: Callable[[Any], None] | None = None,
) -> Iterator[Result]:
    """Runs the pipeline to its end, and gives what `work` returned for each item, in order.

    If `work` raises an InputError, later items are skipped, and the iterator raises it in that
    item's place. `divide` first turns each item into several, on the workers. `when_done` is
    called once an item's result is safe, and so may delete its input. All of these must pickle.
    """
    job = _Job(os.path.join(scratch, name))
    try:
        # Through a file, because a million paths would not fit in a Dataflow job's graph.
        files.write(job.items, pickle.dumps(list(items)))
        with pipeline:
            named = pipeline | beam.Create([job]) | "List" >> beam.FlatMap(_list)
            if divide:
                named |= "Spread" >> beam.Reshuffle()
                named |= "Divide" >> beam.FlatMap(_divide, job, divide)
            _ = named | beam.Reshuffle() | name >> beam.Map(_run, job, work, when_done)
        stored = [path for path in files.walk(job.results) if path.endswith(".pickle")]
        return map(_unless_error, [pickle.loads(files.read(path)) for path in stored])
    finally:
        files.remove(job.folder)


@dataclasses.dataclass(frozen=True)
class _Job:
    folder: str

    @property
    def items(self) -> str:
        return os.path.join(self.folder, "items")

    @property
    def results(self) -> str:
        return os.path.join(self.folder, "results")

    def result(self, name: str) -> str:
        return os.path.join(self.results, f"{name}.pickle")

    def refuse(self, name: str, error: InputError) -> None:
        # Raised on a worker, it would be retried, and its message buried in a traceback.
        files.write(self.result(name), pickle.dumps(InputError(str(error))))
        files.write(os.path.join(self.folder, "refused"), name)

    def refused_before(self, name: str) -> bool:
        marker = os.path.join(self.folder, "refused")
        return files.is_file(marker) and files.read(marker).decode() < name


def _list(job: _Job) -> Iterator[_Named]:
    for number, item in enumerate(pickle.loads(files.read(job.items))):
        yield f"{number:07}", item


def _divide(named: _Named, job: _Job, divide: Callable[[Any], Iterable[Any]]) -> Iterator[_Named]:
    name, whole = named
    parts = 0
    try:
        for part in divide(whole):
            yield f"{name}-{parts:07}", part
            parts += 1
    except InputError as error:
        job.refuse(f"{name}-{parts:07}", error)


def _run(
    named: _Named, job: _Job, work: Callable[[Any], Any], when_done: Callable[[Any], None] | None
) -> None:
    name, item = named
    # A runner may repeat an item that has finished.
    if not files.is_file(job.result(name)) and not job.refused_before(name):
        try:
            files.write(job.result(name), pickle.dumps(work(item)))
        except InputError as error:
            job.refuse(name, error)
    if when_done:
        when_done(item)


def _unless_error(result: Any) -> Any:
    if isinstance(result, InputError):
        raise result
    return result
