"""The work of `monitor`'s steps, in a plain loop.

On a period's few rows, launching them on TFX and Beam takes several times as long as the work.
"""

import tempfile
from collections.abc import Callable, Iterable
from typing import Any
from unittest import mock

from tidegate import files
from tidegate.pipeline import parameters
from tidegate.pipeline.job import Job
from tidegate.records.dataset import Dataset
from tidegate.records.monitoring import Monitoring


def judge(job: Job, earlier_rows: Iterable[int]) -> Monitoring:
    from tidegate.dataset import writing
    from tidegate.dataset.new_data import InputSettings
    from tidegate.evaluation.monitor import Standards, status

    served = job.root.serving.path(job.root.serving.current())
    settings = InputSettings.model_validate_json(parameters.input_gen(job)["settings"])
    standards = Standards.model_validate_json(parameters.monitor(job)["standards"])
    standards = standards.model_copy(update={"earlier_rows": tuple(earlier_rows)})
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch("tidegate.dataset.writing.run_each", _in_a_loop),
        mock.patch("tidegate.beam_jobs.run_each", _in_a_loop),
    ):
        examples, statistics = f"{folder}/examples", f"{folder}/statistics"
        writing.write_input(settings, served, examples, lambda: None)
        _describe(examples, statistics)
        return status.assess(examples, statistics, served, standards, folder, lambda: None)


def _in_a_loop(
    pipeline: None,
    name: str,
    work: Callable[[Any], Any],
    items: Iterable[Any],
    scratch: str,
    divide: Callable[[Any], Iterable[Any]] = lambda item: [item],
) -> list[Any]:
    return [work(part) for item in items for part in divide(item)]


def _describe(examples: str, statistics: str) -> None:
    from tidegate.checks import internals, split_statistics
    from tidegate.dataset import shards

    dataset = Dataset.load(examples)
    summarise = internals.Summarise(dataset.columns)
    partial = summarise.create_accumulator()
    for shard in dataset.shards(examples, "eval"):
        for batch in shards.decode(shards.read(shard), dataset.described_columns):
            partial = summarise.add_input(partial, batch)
    files.write(split_statistics.path(statistics, "eval"), summarise.extract_output(partial))
