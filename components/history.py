"""History: rows with the aggregates of their related tables, as one ordinary table.

With `data.predict` it also makes the rows and their labels. ExampleGen or InputGen reads the result
as it would a user's file.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import apache_beam as beam
from tfx.dsl.component.experimental.annotations import (
    BeamComponentParameter,
    OutputArtifact,
    Parameter,
)
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import ExternalArtifact

from tidegate import beam_jobs
from tidegate.dataset.history.settings import HistorySettings


@component(use_beam=True)
def History(
    settings: Parameter[str],
    rows: OutputArtifact[ExternalArtifact],
    pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    each = functools.partial(on_beam, beam_jobs.factory(pipeline), rows.uri)
    HistorySettings.model_validate_json(settings).make(rows.uri, each)


def on_beam(
    pipelines: beam_jobs.Pipelines,
    folder: str,
    name: str,
    work: Callable[[Any], Any],
    items: Iterable[Any],
    divide: Callable[[Any], Iterable[Any]] | None = None,
) -> Iterable[Any]:
    return beam_jobs.run_each(pipelines(), name, work, items, folder, divide=divide)
