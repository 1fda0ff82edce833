"""An input as the eval split of an Examples artifact, with a label where a row has one.

Each kind of data has a file of its name that is an `InputCode`.
"""

import dataclasses
from collections import Counter
from typing import Any, Protocol

from tidegate.beam_jobs import Pipelines
from tidegate.dataset import repeats
from tidegate.errors import InputError
from tidegate.evaluation.monitor.settings import InputSettings, as_configured
from tidegate.records.dataset import IMAGE_LABEL, KIND_NOUNS, NO_CLASS, Dataset
from tidegate.records.manifest import Manifest
from tidegate.records.monitoring import Labelled
from tidegate.records.seen_rows import SeenRows


@dataclasses.dataclass(frozen=True)
class Reading:
    """What all workers must agree on."""

    settings: InputSettings
    manifest: Manifest
    known_by: tuple[str, ...]
    """The columns that the served model's rows were known by, if it recorded any."""
    examples: str

    @property
    def label(self) -> str:
        return self.settings.data.label or IMAGE_LABEL


@dataclasses.dataclass
class Written:
    rows: int = 0
    labelled: Counter[str] = dataclasses.field(default_factory=Counter)
    fields: dict[str, Any] = dataclasses.field(default_factory=dict)
    """Those of the `Dataset` that depend on the kind of data."""


class InputCode(Protocol):
    def write(self, reading: Reading, pipelines: Pipelines) -> Written: ...


def write(settings: InputSettings, served: str, examples: str, pipelines: Pipelines) -> None:
    manifest, seen = as_configured(Manifest.load(served), settings.features), SeenRows.find(served)
    if manifest.kind != settings.data.kind:
        raise InputError(
            f"The version in service reads {KIND_NOUNS[manifest.kind]}, and data.kind is "
            f"{settings.data.kind}.\nGive the config that it was trained with."
        )
    from tidegate.components.monitoring.inputs import images, tables

    code: InputCode = images if manifest.has_images else tables
    data = settings.data.model_copy(update={"task": manifest.task})
    settings = settings.model_copy(update={"data": data})
    reading = Reading(settings, manifest, seen.columns if seen else (), examples)
    written = code.write(reading, pipelines)
    if not written.rows:
        raise InputError(f"{settings.source}: there is nothing here that can be read. Correct it.")
    unlabelled = Counter({NO_CLASS: written.rows - written.labelled.total()})
    dataset = Dataset.model_validate(
        {
            "kind": manifest.kind,
            "task": manifest.task,
            "counts": {"eval": written.labelled + unlabelled},
            "positive": manifest.positive,
            **written.fields,
        }
    )
    repeats.counted(dataset, examples, has_own_eval=False).save(examples)
    Labelled(counts=+written.labelled).save(examples)
