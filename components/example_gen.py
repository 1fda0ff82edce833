"""ExampleGen: the user's files, as three splits of tf.Example.

It replaces the stock components, which misread most ordinary CSV files without a word and
grow in memory with the number of photos.
"""

import apache_beam as beam
from tfx.dsl.component.experimental.annotations import (
    BeamComponentParameter,
    OutputArtifact,
    Parameter,
)
from tfx.dsl.component.experimental.decorators import component
from tfx.types import artifact_utils
from tfx.types.standard_artifacts import Examples

from tidegate.components.images import ingest as images
from tidegate.components.images.reading import PRETRAINED_CLASSES
from tidegate.components.parallel import beam_jobs
from tidegate.components.tables import ingest as tables
from tidegate.config import Config, Data
from tidegate.config.features import raw_columns
from tidegate.config.section import Section
from tidegate.records.dataset import SPLITS, ColumnType


class ExampleSettings(Section):
    """All that ExampleGen reads of a config, so that no other setting makes it run again."""

    data: Data
    columns: dict[str, ColumnType]
    classes: int | str | None
    validation: bool

    @classmethod
    def of(cls, config: Config) -> "ExampleSettings":
        data = config.data.model_dump(exclude_unset=True, exclude={"schema_file"})
        trains = config.train.epochs != 0
        return cls(
            data=Data.model_validate(data),
            columns=raw_columns(config.features),
            classes=config.model.classes or (None if trains else PRETRAINED_CLASSES),
            validation=trains,
        )


@component(use_beam=True)
def ExampleGen(
    source: Parameter[str],
    examples: OutputArtifact[Examples],
    pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    wanted, pipelines = ExampleSettings.model_validate_json(source), beam_jobs.factory(pipeline)
    if wanted.data.kind == "table":
        dataset = tables.ingest(wanted.data, wanted.columns, examples.uri, pipelines)
    else:
        dataset = images.ingest(
            wanted.data, wanted.classes, wanted.validation, examples.uri, pipelines
        )
    dataset.save(examples.uri)
    examples.split_names = artifact_utils.encode_split_names(list(SPLITS))
    examples.set_string_custom_property("payload_format", "FORMAT_TF_EXAMPLE")
