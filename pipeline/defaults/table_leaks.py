"""Keeps the columns that give the label away out of the inferred features."""

from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from tidegate.components.tables.inference import leaks, quantity_leaks
from tidegate.components.tables.inference.roles import Role
from tidegate.components.tables.inference.sample import TextSample
from tidegate.components.tables.parsing import values
from tidegate.pipeline.defaults.table_label import as_numbers
from tidegate.seams.feature_types import FEATURE_TYPES
from tidegate.wording import quote, some

_LEAK = "alone all but decides the label"


def set_aside(drawn: TextSample, label: npt.NDArray[Any], roles: dict[str, Role]) -> list[str]:
    """Changes `roles`, and returns what to say."""
    types = {name: role.type for name, role in roles.items() if role.type}
    known = ~np.isnan(label)
    columns = {
        name: values.without_markers(drawn.columns[name]).filter(pa.array(known)) for name in types
    }
    numeric = [name for name in types if FEATURE_TYPES[types[name]].is_float]
    columns |= {name: as_numbers(columns[name]) for name in numeric}
    measured = {name: leaks.measure(column, label[known]) for name, column in columns.items()}

    found = [name for name, leak in measured.items() if leak.gives_away]
    if len(found) == len(types):
        advice = "No feature would be left without such columns, so it stays one."
    else:
        advice = "It is set aside. If it is known before the outcome, list it under `features`."
        for name in found:
            roles[name] = Role("other", f"it {_LEAK}; if known in time, list it as a {types[name]}")
    said = [f"{quote(name)} {_LEAK}. {advice}" for name in found]
    if label.dtype.kind != "f":
        return said

    left = {n: columns[n].to_numpy(zero_copy_only=False) for n in numeric if n not in found}
    cure = "Take out of `features` whatever is not known before the outcome."
    if terms := quantity_leaks.terms(left, label[known]):
        return [*said, f"The label is a weighted sum of {some(terms)}. {cure}"]
    close = [n for n in types if n not in found and measured[n].strength >= quantity_leaks.SUSPECT]
    return [*said, f"The label follows {some(close)} almost exactly. {cure}"] if close else said
