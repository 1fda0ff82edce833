"""Finds the column that says whom a row is about, where each of them has several rows.

A model can recognise a patient by height alone, so a test on rows of the same patients flatters it.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from tidegate.components.tables.formats.blocks import Integers
from tidegate.components.tables.inference.roles import FEW, Role, words_of
from tidegate.components.tables.parsing import numbers, values

_PERSON = (
    "patient|subject|participant|person|individual|customer|cust|client|user|member|account|"
    "household|student|employee|player|driver|speaker|writer|donor|borrower|visitor|policy"
)
_NAMES_A_PERSON = re.compile(rf"({_PERSON})(id|uuid|guid|key|no|nr|nbr|num|number|code|name)?$|id$")
_NAMES_AN_ID = re.compile(r"(^| )(id|uuid|guid|key|name)$")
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
        fixes_label = _is_constant_within(groups, np.unique(label, return_inverse=True)[1])
        others = (columns[n] for n, each in roles.items() if n != name and each.kind == "number")
        if is_person or fixes_label or (is_named and any(_is_trait(groups, c) for c in others)):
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


def _is_trait(groups: Integers, text: pa.Array) -> bool:
    """Whether a number is the entity's own, and fine enough to recognise it by."""
    codes = text.dictionary_encode().indices.to_numpy()
    return bool(codes.max() >= groups.max() / 4) and _is_constant_within(groups, codes)


def _is_constant_within(groups: Integers, codes: Integers) -> bool:
    shuffled = np.random.RandomState(0).permutation(np.flatnonzero(groups >= 0))
    order = shuffled[np.argsort(groups[shuffled], kind="stable")]
    paired = groups[order[1:]] == groups[order[:-1]]
    differing = (codes[order[1:]] != codes[order[:-1]])[paired].sum()
    by_chance = paired.sum() * (1 - ((np.bincount(codes) / len(codes)) ** 2).sum())
    # With a few pairs, or a very rare class, none may differ by chance.
    return bool(by_chance >= FEW and differing <= _CONSTANT * by_chance)
