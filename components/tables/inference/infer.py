"""What each column of a table is, and so whether a model should read it."""

from collections.abc import Collection

import pyarrow as pa

from tidegate.components.tables import column_types, names
from tidegate.components.tables.inference import sample
from tidegate.components.tables.inference.roles import ColumnSample, Role
from tidegate.components.tables.inference.sample import TextSample
from tidegate.components.tables.parsing import values
from tidegate.config import Data, Feature
from tidegate.errors import InputError
from tidegate.seams.feature_types import FEATURE_TYPES
from tidegate.wording import quote


def infer_features(data: Data) -> dict[str, Feature]:
    """The features of a config that lists none."""
    return features(data, roles(sample.draw(data), data))


def features(data: Data, found: dict[str, Role]) -> dict[str, Feature]:
    chosen = {name: Feature(type=role.type) for name, role in found.items() if role.type}
    if not chosen:
        reasons = "".join(f'\n  "{name}": {role.reason}' for name, role in list(found.items())[:10])
        raise InputError(
            f"{data.train}: there is no column to learn from.{reasons}\n"
            "Add columns of numbers, categories or dates, or list yours under `features`."
        )
    return chosen


def roles(drawn: TextSample, data: Data) -> dict[str, Role]:
    """Of every column that the config gives no other job, in the file's order."""
    jobs = [name for name in (data.label, data.key, data.weight, data.split_by) if name is not None]
    spelt = names.match(jobs, drawn.layout.names)
    found = {}
    for name, text in drawn.columns.items():
        if name in drawn.lacking:
            found[name] = Role("other", f"{drawn.lacking[name]} does not have it")
        elif name not in spelt.values():
            found[name] = role_of(name, text, drawn.rows, data.missing)
            if name in drawn.layout.unnamed and found[name].kind == "identifier":
                found[name] = Role("identifier", "a row index")
    return found


def role_of(name: str, text: pa.Array, rows: int, missing: Collection[str] = ()) -> Role:
    """`text` is a sample of a column that has `rows` values in all."""
    present = values.without_markers(text, missing).drop_null()
    distinct = present.unique()
    if not len(distinct):
        return Role("constant", "it has no values")
    if len(distinct) == 1 and len(present) == len(text):
        return Role("constant", f"it is always {quote(distinct[0].as_py())}")
    column = ColumnSample(name, present, rows, is_complete=len(distinct) == len(text))
    return next(filter(None, (column_types.of(each).recognise(column) for each in FEATURE_TYPES)))
