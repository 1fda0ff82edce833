"""The columns that a model should read in two ways: codes, and categories with telling words.

This comes after the split is chosen and leaks are set aside, so it moves no row and keeps no id.
"""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd
import pyarrow as pa

from tidegate import names
from tidegate.columns import values
from tidegate.columns.number import codes
from tidegate.columns.number.codes import Integers
from tidegate.columns.roles import Role, all_match
from tidegate.columns.text.read import shared_parts
from tidegate.columns.values import Floats
from tidegate.dataset.sample import TextSample
from tidegate.defaults.inference import Inference
from tidegate.defaults.table_split import Entity, date_columns, is_constant_within
from tidegate.targets import TARGETS

_MOST_CLASSES = 8
# A category's own rows say little of a value that has fewer than these. Its words can say more.
_ENOUGH_ROWS, _LEAST_SHARE, _FEWEST_VALUES = 20, 0.02, 30
# With words, a larger table would be sampled to fit in memory, which loses more than they add.
_MOST_CELLS = 5_000_000


def choose(
    found: Inference,
    drawn: TextSample,
    label: npt.NDArray[Any],
    roles: dict[str, Role],
    entities: Sequence[Entity],
) -> dict[str, Role]:
    """The roles that change."""
    config = found.config
    # The user's own model counts on each feature's shape, and a forecast makes its own features.
    if config.model.own_code or config.data.forecast:
        return {}
    edits = "\n".join(found.feature_edits)
    free = {n: r for n, r in roles.items() if not re.search(rf"(?<!\w){re.escape(n)}(?!\w)", edits)}
    ids = [*names.match(config.data.entity, list(roles)).values()]
    ids += [each.column for each in entities[:1]]
    grouping = names.match([config.data.split_by or ""], list(roles)).values()
    ids = ids or [name for name in grouping if name not in date_columns(roles)]
    changed = _codes(found, drawn, label, free, ids)
    if drawn.rows * sum(bool(role.type) for role in roles.values()) <= _MOST_CELLS:
        for name in (name for name, role in free.items() if role.kind == "category"):
            present = values.without_markers(drawn.columns[name]).drop_null()
            if _has_rare_values(present, drawn) and (parts := shared_parts(name, present.unique())):
                changed[name] = _also(roles[name], "text", f"its rare values share {parts}")
    return changed


def _has_rare_values(present: pa.Array, drawn: TextSample) -> bool:
    counts = present.value_counts().field("counts").to_numpy()
    sampled = len(next(iter(drawn.columns.values())))
    rare = counts[counts * drawn.rows < _ENOUGH_ROWS * sampled].sum()
    return bool(len(counts) >= _FEWEST_VALUES and rare >= _LEAST_SHARE * sampled)


def _codes(
    found: Inference,
    drawn: TextSample,
    label: npt.NDArray[Any],
    roles: dict[str, Role],
    ids: Sequence[str],
) -> dict[str, Role]:
    """`ids` are the columns that say whom a row is about."""
    config, header = found.config, list(drawn.columns)
    owners = pd.DataFrame({n: _numbered(drawn.columns[name]) for n, name in enumerate(ids)})
    # Clients send these as floats, and costs do arithmetic on them.
    types = found.served_types | (config.costs.columns if config.costs else {})
    types = {spelt: types[name] for name, spelt in names.match(list(types), header).items()}
    targets = _targets(label, TARGETS[config.data.task].has_classes)

    changed = {}
    for name, role in roles.items():
        if role.kind not in ("number", "code") or role.settings or name in ids:
            continue
        text = values.without_markers(drawn.columns[name], config.data.missing)
        distinct = text.unique().drop_null()
        if len(distinct) < codes.FEWEST_VALUES or not all_match(distinct, r"^-?\d{1,15}(\.0)?$"):
            continue
        if role.kind == "code" or types.get(name) == "category":
            reason = role.reason or "codes, as the version in service has them"
            changed[name] = Role("code", reason, settings={"also": "number"})
            continue
        numbers = text.cast(pa.float64()).to_numpy(zero_copy_only=False)
        # An entity's own height or income is repeated in its rows, and counts once.
        is_judged = ~np.isnan(numbers) & ~np.isnan(label)
        is_judged &= ~owners.assign(number=numbers).duplicated().to_numpy() if ids else True
        whole = numbers[is_judged].astype(np.int64)
        evidence = codes.evidence(name, whole, targets[is_judged])
        if evidence is None or _fixes(whole, label[is_judged]):
            continue
        if evidence.is_sure and name not in types:
            changed[name] = Role("code", evidence.reason, settings={"also": "number"})
        elif not _is_another_name(name, drawn, roles):
            changed[name] = _also(role, "category", evidence.reason)
    return changed


def _targets(label: npt.NDArray[Any], has_classes: bool) -> Floats:
    """A column for each of the commonest classes, or the label's rank."""
    if not has_classes:
        return np.asarray(pd.Series(label).rank(pct=True))[:, np.newaxis]
    common = pd.Series(label).value_counts().index[:_MOST_CLASSES].to_numpy()
    return np.asarray(label[:, np.newaxis] == common, np.float64)


def _fixes(numbers: Integers, label: npt.NDArray[Any]) -> bool:
    """Then its rows are copies of one case, which a category would only learn by heart."""
    return is_constant_within(pd.factorize(numbers)[0], pd.factorize(label)[0])


def _is_another_name(name: str, drawn: TextSample, roles: dict[str, Role]) -> bool:
    """Whether it only stands for a category or an id, as a school's size does for the school."""
    own = _numbered(drawn.columns[name])
    others = (_numbered(drawn.columns[n]) for n, role in roles.items() if role.kind != "number")
    return any(each.max() <= 4 * own.max() and is_constant_within(each, own) for each in others)


def _numbered(text: pa.Array) -> Integers:
    found: Integers = text.dictionary_encode().indices.to_numpy()
    return found


def _also(role: Role, type_name: str, reason: str) -> Role:
    reason = "; ".join(filter(None, [role.reason, reason]))
    return dataclasses.replace(role, reason=reason, settings=role.settings | {"also": type_name})
