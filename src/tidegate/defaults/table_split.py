"""Which rows of a table are held out: the newest of a log, whole entities, or random ones.

A model can recognise a patient by height alone, so a test on rows of the same patients flatters it.
A random split of dated rows does the same.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from tidegate.columns import COLUMN_TYPES, values
from tidegate.columns.date import dates
from tidegate.columns.date.read import epoch_of
from tidegate.columns.number import numbers
from tidegate.columns.roles import FEW, Role, words_of
from tidegate.dataset.sample import TextSample
from tidegate.defaults.inference import Inference
from tidegate.records.dataset import Column
from tidegate.sources.formats.layout import Integers
from tidegate.wording import quote

_FEW_ENTITIES = 50
_OR_RANDOM = "For a random split, set data.split_by: null."

# A list of customers is often in the order in which they came, but describes them all as of today.
_START_DATES = re.compile(
    r"join|sign(ed)?.?up|regist|enrol|hire|birth|born|since|(?<![a-z])dob(?![a-z])", re.I
)
# Nor are these a row's event time, unless the rows are in their order.
_STATUS_DATES = re.compile(
    r"last|latest|recent|prev|next|expir|until|due|updat|modif|renew|(?<![a-z])end", re.I
)
# A log's date has this many distinct values, and is filled in this share of the rows.
_LEAST_DATES, _LEAST_DATED = 4, 0.9
# Three files in order of time, each shuffled, give 0.89.
_IN_ORDER = 0.85
_SMALL_STEPS = 0.3
_PERSON = (
    "patient|subject|participant|person|individual|customer|cust|client|user|member|account|"
    "household|student|employee|player|driver|speaker|writer|donor|borrower|visitor|policy"
)
_NAMES_A_PERSON = re.compile(rf"({_PERSON})(id|uuid|guid|key|no|nr|nbr|num|number|code|name)?$|id$")
_NAMES_AN_ID = re.compile(r"(^| )(id|uuid|guid|key|name)$")
# An entity's id repeats in some rows, has no value that dominates, and is rarely missing.
_LEAST_REPEATED, _LARGEST_GROUP, _MOST_MISSING = 0.02, 0.2, 0.05
# Fewer values that fix the label, under a name that is no id's, are more likely a leak.
_LEAST_UNNAMED = 100
# How often two rows of one entity differ, against any two rows.
_CONSTANT = 0.1


@dataclass(frozen=True)
class Entity:
    column: str
    count: int
    """In the sample."""
    is_person: bool
    """By its name. Unlike a shop, the next one is likely to be new to the model."""
    fixes_label: bool
    """Whether all rows of one have the same label, so that no split by date keeps it hidden."""


def date_columns(roles: Mapping[str, Role]) -> list[str]:
    return [name for name, r in roles.items() if r.type and COLUMN_TYPES[r.type].is_time]


def log_date(drawn: TextSample, label: npt.NDArray[Any], roles: Mapping[str, Role]) -> str | None:
    return date_of_events({name: drawn.columns[name] for name in date_columns(roles)}, label)


def entity_to_hold_out(entities: Sequence[Entity], date: str | None) -> Entity | None:
    """Next week's rows are about the same entities, so a log is split by date if that hides any."""
    return next((each for each in entities if each.fixes_label or not date), None)


def choose(found: Inference, entity: Entity | None, date: str | None) -> list[str]:
    """Chooses `data.split_by`, and returns warnings."""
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


def date_of_events(columns: Mapping[str, pa.Array], label: npt.NDArray[Any]) -> str | None:
    """The column that holds each row's event time. Rows are in the files' order."""
    ranks = {
        name: _ranks(text, label) for name, text in columns.items() if not _START_DATES.search(name)
    }
    followed = (name for name, readings in ranks.items() if any(map(_is_in_row_order, readings)))
    shuffled = (
        name for name, readings in ranks.items() if readings and not _STATUS_DATES.search(name)
    )
    return next(followed, None) or next(shuffled, None)


def _ranks(text: pa.Array, label: npt.NDArray[Any]) -> list[Integers]:
    """For each reading of the column under which its newest rows could test a model."""
    # One order for the whole column: whichever reads more of it.
    column = Column(name="", type="date", epoch=epoch_of(values.without_markers(text)))
    readings = [dates.parse(text, order, column) for order in ("dmy", "mdy", "ymd")]
    fewest = min(iso.null_count for iso in readings)
    found = []
    for iso in readings:
        if iso.null_count > min(fewest, (1 - _LEAST_DATED) * len(text)):
            continue
        distinct, rank = np.unique(dates.seconds(iso.drop_null()).to_numpy(), return_inverse=True)
        dated = label[iso.is_valid().to_numpy(zero_copy_only=False)]
        # In a file that is sorted by class, the newest rows have only one.
        if len(distinct) >= _LEAST_DATES and len(set(dated[rank >= np.quantile(rank, 0.8)])) > 1:
            found.append(rank)
    return found


def _is_in_row_order(rank: Integers) -> bool:
    if abs(np.corrcoef(rank, np.arange(len(rank)))[0, 1]) >= _IN_ORDER:
        return True
    # Logs laid end to end, one for each shop or month: the date moves in small steps.
    shuffled = np.random.RandomState(0).permutation(rank)
    steps, by_chance = (np.abs(np.diff(order)) for order in (rank, shuffled))
    return bool(steps[steps > 0].mean() <= _SMALL_STEPS * by_chance[by_chance > 0].mean())


def find_entities(
    columns: Mapping[str, pa.Array], roles: Mapping[str, Role], label: npt.NDArray[Any]
) -> list[Entity]:
    """Among the columns of `roles`. The one that matters most to a split is first."""
    found = []
    for name, role in roles.items():
        words = words_of(name)
        is_person = any(_NAMES_A_PERSON.match("".join(words[n:])) for n in _starts(words))
        is_named = is_person or bool(_NAMES_AN_ID.search(" ".join(words)))
        # A number is no name unless it is called one, and neither is a date or a sentence.
        if role.kind in ("constant", "date") or (role.kind in ("number", "text") and not is_named):
            continue
        groups = _groups(columns[name])
        if groups is None or (not is_named and groups.max() < _LEAST_UNNAMED):
            continue
        fixes_label = is_constant_within(groups, np.unique(label, return_inverse=True)[1])
        others = (columns[n] for n, each in roles.items() if n != name and each.kind == "number")
        if (
            is_person
            or fixes_label
            or (is_named and any(_identifies_entity(groups, c) for c in others))
        ):
            found.append(Entity(name, int(groups.max()) + 1, is_person, fixes_label))
    return sorted(found, key=lambda each: (not each.is_person, not each.fixes_label, each.count))


def _starts(words: list[str]) -> range:
    """`new_customer_id` names a customer, but `store_id` is no bare `id`, nor `n_user` a user."""
    return range(max(1, len(words) - 1))


def _groups(text: pa.Array) -> Integers | None:
    """Each row's value as a number, or -1. None unless there are many that each have a few rows."""
    present = values.without_markers(text)
    as_numbers = numbers.parse_either_way(present.unique()).drop_null().to_numpy()
    groups: Integers = present.dictionary_encode().indices.fill_null(-1).to_numpy()
    sizes = np.bincount(groups[groups >= 0])
    fits = (
        len(sizes) >= FEW
        and not (as_numbers % 1).any()
        and present.null_count <= _MOST_MISSING * len(text)
        and len(sizes) <= (1 - _LEAST_REPEATED) * sizes.sum()
        and sizes.max() <= _LARGEST_GROUP * len(text)
    )
    return groups if fits else None


def _identifies_entity(groups: Integers, text: pa.Array) -> bool:
    """Whether a number is the entity's own, and fine enough to recognise it by."""
    codes = text.dictionary_encode().indices.to_numpy()
    return bool(codes.max() >= groups.max() / 4) and is_constant_within(groups, codes)


def is_constant_within(groups: Integers, codes: Integers) -> bool:
    shuffled = np.random.RandomState(0).permutation(np.flatnonzero(groups >= 0))
    order = shuffled[np.argsort(groups[shuffled], kind="stable")]
    paired = groups[order[1:]] == groups[order[:-1]]
    differing = (codes[order[1:]] != codes[order[:-1]])[paired].sum()
    by_chance = paired.sum() * (1 - ((np.bincount(codes) / len(codes)) ** 2).sum())
    # With a few pairs, or a very rare class, none may differ by chance.
    return bool(by_chance >= FEW and differing <= _CONSTANT * by_chance)
