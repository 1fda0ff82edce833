"""What ExampleGen is told, and what each kind of data does with it."""

from typing import Any, Protocol

from pydantic import field_validator

from tidegate.components.parallel.beam_jobs import Pipelines
from tidegate.config import Config, Data, features
from tidegate.config.section import Section
from tidegate.records.dataset import Column, Dataset


class ExampleSettings(Section):
    """All that ExampleGen reads of a config, so that no other setting makes it run again."""

    data: Data
    columns: tuple[Column, ...]
    classes: int | str | None = None
    validation: bool = True
    """False if nothing will be trained."""
    added_columns: tuple[str, ...] = ()
    """Those that are newer than the served model's record of its rows."""

    @field_validator("columns", mode="before")
    @classmethod
    def _from_types(cls, value: Any) -> Any:
        is_types = isinstance(value, dict)
        return [{"name": name, "type": value[name]} for name in value] if is_types else value

    @classmethod
    def of(cls, config: Config, added_columns: tuple[str, ...] = ()) -> "ExampleSettings":
        data = config.data.model_dump(exclude_unset=True, exclude={"schema_file", "max_age"})
        return cls(
            data=Data.model_validate(data),
            columns=features.columns(config.features),
            classes=config.model.classes,
            validation=config.train.epochs != 0,
            added_columns=added_columns,
        )


class Ingest(Protocol):
    """What the ingest.py of a kind of data has."""

    def write_examples(
        self, settings: ExampleSettings, examples: str, pipelines: Pipelines
    ) -> Dataset:
        """Writes the three splits into the folder `examples`."""
