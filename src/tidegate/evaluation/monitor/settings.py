"""All that the steps of `monitor` read of a config, so that no other setting repeats them."""

from collections.abc import Mapping

from tidegate.config import Config, Data, Drift, Feature, Gate
from tidegate.config.section import Section
from tidegate.records.dataset import Column
from tidegate.records.manifest import Manifest
from tidegate.records.monitoring import Reference


class InputSettings(Section):
    source: str
    data: Data
    """Says how files are spelt, and which column is the label."""
    features: dict[str, Feature] = {}
    sliced: tuple[str, ...] = ()
    """The columns that the gate slices by."""

    @classmethod
    def of(cls, config: Config, source: str) -> "InputSettings":
        sliced = (column for slicing in config.gate.slices for column in slicing.by)
        return cls(
            source=source,
            data=config.data,
            features=config.features,
            sliced=tuple(sorted({*sliced})),
        )


class Standards(Section):
    gate: Gate
    drift: Drift
    history: str | None = None
    """The folder in which the data of earlier runs is remembered. It is only read."""
    earlier_rows: tuple[int, ...] = ()
    """How many rows the latest other inputs had."""
    older_release: Reference | None = None
    """What the history knows of a version that is too old to carry its own."""


def as_configured(manifest: Manifest, features: Mapping[str, Feature]) -> Manifest:
    """Only how a file spells a value may differ. What the value means was fixed in training."""

    def respelt(column: Column) -> Column:
        feature = features.get(column.name)
        if feature is None or feature.type != column.type:
            return column
        spelling = feature.model_dump(include={"type", "decimal", "date_order", "optional"})
        return Feature(**spelling).applied_to(column)

    return manifest.model_copy(update={"columns": tuple(map(respelt, manifest.columns))})
