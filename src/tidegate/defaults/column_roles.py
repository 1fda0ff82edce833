"""What each column of a table is, and so whether a model should read it."""

import re
from collections.abc import Collection, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from tidegate import names
from tidegate.columns import COLUMN_TYPES, values
from tidegate.columns.number import numbers
from tidegate.columns.roles import ColumnSample, Role
from tidegate.config import Data, Feature
from tidegate.config.data import Dialect
from tidegate.config.features import untyped, with_types
from tidegate.dataset import sample
from tidegate.dataset.sample import TextSample
from tidegate.errors import InputError
from tidegate.wording import quote

# What pandas calls its index once it has read it back from a file.
_SAVED_INDEX = re.compile(r"Unnamed: 0(\.\d+)*")


def infer_types(data: Data, listed: Mapping[str, Feature]) -> dict[str, Feature]:
    """With a type for each column that only the user's functions read."""
    drawn, types = sample.draw(data), {}
    for name, spelt in names.match(untyped(listed), list(drawn.columns)).items():
        text = drawn.columns[spelt]
        role = role_of(spelt, text, drawn.rows, data.missing, drawn.types.get(spelt), data)
        # A function may well make something of an id or a constant, which no model would read.
        present = values.without_markers(text, data.missing).drop_null()
        is_numeric = not numbers.parse_either_way(present).null_count
        types[name] = role.type or ("number" if is_numeric else "category")
    return with_types(listed, types)


def features(data: Data, found: dict[str, Role]) -> dict[str, Feature]:
    chosen = {
        name: Feature(type=role.type, **role.settings) for name, role in found.items() if role.type
    }
    if not chosen:
        reasons = "".join(f'\n  "{name}": {role.reason}' for name, role in list(found.items())[:10])
        raise InputError(
            f"{data.place}: there is no column to learn from.{reasons}\n"
            "Add columns of numbers, categories, dates or text, or list yours under `features`."
        )
    return chosen


def roles(drawn: TextSample, data: Data) -> dict[str, Role]:
    """Of every column but the label, the key and the weight, in the file's order."""
    jobs = [name for name in (data.label, data.key, data.weight) if name is not None]
    taken = names.match(jobs, list(drawn.columns)).values()
    found, has_na = {}, numbers_have_na(drawn)
    for name, text in drawn.columns.items():
        if name in taken and name not in drawn.lacking:
            continue
        role = role_of(name, text, drawn.rows, data.missing, drawn.types.get(name), data, has_na)
        if _is_index(name, role, drawn):
            role = Role("identifier", "a row index")
        elif name in drawn.lacking:
            cure = f". To use it, list it as {{type: {role.type}, optional: true}}"
            role = Role("other", f"{drawn.lacking[name]} does not have it{cure * bool(role.type)}")
        found[name] = role
    return found


def numbers_have_na(drawn: TextSample) -> bool:
    with_na = (text for text in drawn.columns.values() if pc.any(pc.equal(text, "NA")).as_py())
    others = (values.without_markers(text.unique()).drop_null() for text in with_na)
    return any(len(text) and not numbers.parse_either_way(text).null_count for text in others)


def _is_index(name: str, role: Role, drawn: TextSample) -> bool:
    """pandas and R write theirs first and with no name, whatever it holds. Parquet has it last."""
    if name in drawn.layout.unnamed:
        return role.kind == "identifier" or name == drawn.layout.names[0] or name in drawn.types
    return _SAVED_INDEX.fullmatch(name) is not None


def role_of(
    name: str,
    text: pa.Array,
    rows: int,
    missing: Collection[str] = (),
    source_type: pa.DataType | None = None,
    dialect: Dialect | None = None,
    has_na: bool = False,
) -> Role:
    """`text` is a sample of a column that has `rows` values in all."""
    if source_type is not None and pa.types.is_nested(source_type):
        return Role("other", f"it is a {source_type}: flatten it into columns of single values")
    present = values.without_markers(text, missing).drop_null()
    distinct = present.unique()
    if not len(distinct):
        return Role("constant", "it has no values")
    if len(distinct) == 1 and len(present) == len(text):
        return Role("constant", f"it is always {quote(distinct[0].as_py())}")
    is_complete, dialect = len(distinct) == len(text), dialect or Dialect()
    column = ColumnSample(name, text, present, rows, is_complete, source_type, dialect, has_na)
    return next(filter(None, (each.recognise(column) for each in COLUMN_TYPES.values())))
