"""What ExampleGen is told, and what each kind of data does with it."""

from typing import Protocol

from tidegate.components.parallel.beam_jobs import Pipelines
from tidegate.config import Config, Data
from tidegate.config.features import raw_columns
from tidegate.config.section import Section
from tidegate.records.dataset import Dataset
from tidegate.seams.feature_types import ColumnType


class ExampleSettings(Section):
    """All that ExampleGen reads of a config, so that no other setting makes it run again."""

    data: Data
    columns: dict[str, ColumnType]
    classes: int | str | None = None
    validation: bool = True
    """False if nothing will be trained."""

    @classmethod
    def of(cls, config: Config) -> "ExampleSettings":
        data = config.data.model_dump(exclude_unset=True, exclude={"schema_file"})
        return cls(
            data=Data.model_validate(data),
            columns=raw_columns(config.features),
            classes=config.model.classes,
            validation=config.train.epochs != 0,
        )


class Ingest(Protocol):
    """What the ingest.py of a kind of data has."""

    def write_examples(
        self, settings: ExampleSettings, examples: str, pipelines: Pipelines
    ) -> Dataset:
        """Writes the three splits into the folder `examples`."""
