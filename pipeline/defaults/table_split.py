"""Which rows of a table are held out: the newest, whole entities, or random ones."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy.typing as npt

from tidegate.components.tables import column_types
from tidegate.components.tables.inference import logs
from tidegate.components.tables.inference.entities import Entity
from tidegate.components.tables.inference.roles import Role
from tidegate.components.tables.inference.sample import TextSample
from tidegate.pipeline.defaults.inference import Inference
from tidegate.wording import quote

_FEW_ENTITIES = 50
_OR_RANDOM = "For a random split, set data.split_by: null."


def times(roles: Mapping[str, Role]) -> list[str]:
    return [name for name, r in roles.items() if r.type and column_types.of(r.type).IS_TIME]


def log_date(drawn: TextSample, label: npt.NDArray[Any], roles: Mapping[str, Role]) -> str | None:
    return logs.date_of_events({name: drawn.columns[name] for name in times(roles)}, label)


def by_entity(entities: Sequence[Entity], date: str | None) -> Entity | None:
    """Next week's rows are about the same entities, so a log is split by date if that hides any."""
    return next((each for each in entities if each.fixes_label or not date), None)


def choose(found: Inference, entity: Entity | None, date: str | None) -> list[str]:
    """Returns what to say."""
    if "data.split_by" not in found.open or not (entity or date):
        return []
    if entity is None:
        found.choose("data.split_by", date, "the model is tested on the newest rows")
        log = f"Took the rows for a log by {quote(date or '')}"
        return [f"{log}, so the newest are held out. {_OR_RANDOM}"]
    found.choose("data.split_by", entity.column, "the model is tested on new ones")
    if entity.count < _FEW_ENTITIES:
        found.choose("data.validation_share", 0.2, "a tenth of so few might be none")
    return [
        f"Each {quote(entity.column)} has several rows, so whole ones are held out. {_OR_RANDOM}"
    ]
