"""What each column of a table is, and so whether a model should read it."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegate.components.tables import names
from tidegate.components.tables.inference import sample
from tidegate.components.tables.inference.sample import TextSample
from tidegate.components.tables.parsing import dates, numbers, values
from tidegate.config import Data, Feature
from tidegate.errors import InputError
from tidegate.records.dataset import ColumnType

Kind = Literal["number", "category", "code", "date", "identifier", "constant", "text", "other"]

_TYPES: dict[Kind, ColumnType] = {
    "number": "number",
    "category": "category",
    "code": "category",
    "date": "date",
}
_IDENTIFIER_WORDS = {"id", "uuid", "guid", "key"}
_CODE_WORDS = {"id", "code", "zip", "zipcode", "postcode", "postal", "plz", "sku"}
_PLACEHOLDERS = {"-", "--", "---", ".", "none", "nil", "unknown", "missing", "<na>", "\\n", "nat"}
# With fewer values than this, it says little that they all differ.
_FEW = 20


@dataclass(frozen=True)
class Role:
    kind: Kind
    reason: str = ""
    """Why the column is set aside, or read in a way that may surprise."""
    placeholders: tuple[str, ...] = ()
    """Text among numbers or dates that seems to mean "missing"."""
    can_be_key: bool = False

    @property
    def type(self) -> ColumnType | None:
        """None for a column that is set aside."""
        return _TYPES.get(self.kind)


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
        return Role("constant", f"it is always {values.quoted(distinct[0].as_py())}")
    is_complete = len(distinct) == len(text)
    parsed = as_numbers(present)
    if not (role := _mostly("number", present, parsed)):
        role = _mostly("date", present, dates.parse_either_way(present))
        return role or _words(present, is_complete)
    spelt = present.filter(parsed.is_valid())
    if pc.all(pc.match_substring_regex(spelt.unique(), r"^\d+(\.0)?$")).as_py():
        return _not_a_quantity(name, spelt, rows, is_complete) or role
    return role


def as_numbers(text: pa.Array) -> pa.Array:
    """With either decimal mark, since a sample may mix files."""
    pointed = numbers.parse(text, ".")
    if pointed.null_count == text.null_count:
        return pointed
    return pc.coalesce(pointed, numbers.parse(text, ","))


def _last_word(name: str) -> str:
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    return str(words[-1]).lower() if words else ""


def _not_a_quantity(name: str, present: pa.Array, rows: int, is_complete: bool) -> Role | None:
    """Digits also spell dates, identifiers and codes."""
    distinct = present.unique()
    sizes = distinct.cast(pa.float64()).to_numpy()
    if 19e6 < sizes.min() <= sizes.max() < 21e6 and not dates.parse(distinct, None).null_count:
        return Role("date")
    padded = distinct.filter(pc.match_substring_regex(distinct, r"^0\d"))
    word = _last_word(name)
    is_code = len(padded) or word in _CODE_WORDS or sizes.min() >= 1e14
    if len(distinct) == len(present) >= _FEW and np.ptp(sizes) < 1.2 * rows:
        return Role("identifier", "it numbers the rows", can_be_key=is_complete)
    if word in _IDENTIFIER_WORDS and len(distinct) == len(present):
        return Role("identifier", "an identifier", can_be_key=is_complete)
    if not is_code:
        return None
    if len(distinct) > max(_FEW, len(present) / 2):
        return Role("identifier", "a code that rarely repeats", can_be_key=is_complete)
    example = values.quoted((padded if len(padded) else distinct)[0].as_py())
    return Role("code", f"codes such as {example}, not quantities")


def _mostly(kind: Kind, present: pa.Array, parsed: pa.Array) -> Role | None:
    """A stray word does not make numbers into categories: it makes a bad row."""
    others = present.filter(parsed.is_null())
    is_placeholder = pc.is_in(pc.ascii_lower(others), value_set=pa.array(sorted(_PLACEHOLDERS)))
    placeholders = tuple(sorted(others.filter(is_placeholder).unique().to_pylist()))
    strays = others.filter(pc.invert(is_placeholder))
    good = len(present) - len(others)
    # Few distinct numbers and some words, such as 1, 2, 3+ or none, are levels of a category.
    if pc.count_distinct(parsed).as_py() > _FEW or kind == "date":
        # Many different strays are codes with letters in them.
        most = good / (10 if len(strays.unique()) <= 3 else 100)
        fits = good > 0 and len(strays) <= max(most, good >= 5)
    else:
        fits = len(others) <= max(good / 200, good >= 5)
    return Role(kind, placeholders=placeholders) if fits else None


def _words(present: pa.Array, is_complete: bool) -> Role:
    distinct = present.unique()
    if len(distinct) <= max(_FEW, len(present) / 2):
        return Role("category")
    spaces = pc.mean(pc.count_substring(distinct, " ")).as_py()
    if spaces >= 2:
        return Role("text", "free text, which these models cannot read")
    if len(distinct) == len(present):
        return Role("identifier", "every value differs", can_be_key=is_complete and not spaces)
    return Role("other", f"its values rarely repeat ({len(distinct):,} in {len(present):,} rows)")
