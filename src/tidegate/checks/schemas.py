"""The schema inferred from today's data, and the schema file that persists between runs.

TFDV's own inference describes one sample exactly, so the next sample breaks it. This one leaves
room for chance: it asks only what any fresh sample of the same source would meet.

The user edits and commits the file, so a write changes as little of its text as it can.
"""

import math
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping

from google.protobuf import text_format
from tensorflow_metadata.proto.v0.schema_pb2 import Feature, Schema

from tidegate import files
from tidegate.columns import COLUMN_TYPES
from tidegate.columns.profiles import CategoryProfile, Profile, Statistics, pooled, profiles
from tidegate.errors import InputError
from tidegate.records.dataset import Dataset, Split
from tidegate.records.findings import ACCEPT_FLAG
from tidegate.wording import quote

FILE = "schema.pbtxt"
CURE = "Correct it, or delete the file to have it written afresh."

_HEADER = f"""\
# What each run's data is checked against: a TensorFlow Data Validation schema.
# Edit it and commit it. A run adds new columns and new category values to it;
# only {ACCEPT_FLAG} loosens anything else.

"""
_STRING_OR_COMMENT = re.compile(r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|(#.*)""")


def transform_schema(dataset: Dataset) -> Schema:
    """Has each column read as a dense `[batch, 1]` tensor, with NaN or "" where it is missing."""
    schema = Schema()
    tensors = schema.tensor_representation_group[""].tensor_representation
    for column in dataset.described_columns:
        dense = tensors[column.name].dense_tensor
        dense.column_name = column.name
        dense.shape.dim.add(size=1)
        COLUMN_TYPES[column.type].declare(schema.feature.add(name=column.name), dense.default_value)
    return schema


def infer(dataset: Dataset, splits: Mapping[Split, Statistics]) -> Schema:
    """`transform_schema`, and what later data is expected to be like."""
    schema = transform_schema(dataset)
    found = profiles(pooled(dataset, splits))
    for column, feature in zip(dataset.described_columns, schema.feature, strict=True):
        profile = found[column.name]
        _expect_presence(feature, profile)
        if isinstance(profile, CategoryProfile) and column.name == dataset.label:
            feature.string_domain.value.extend(sorted({*profile.counts, *(dataset.classes or ())}))
        else:
            COLUMN_TYPES[column.type].expect(feature, profile)
    return schema


def _expect_presence(feature: Feature, profile: Profile) -> None:
    share = profile.present / profile.rows
    smoothed = (profile.present + 1) / (profile.rows + 2)
    chance = 2 * math.sqrt(smoothed * (1 - smoothed) / min(profile.rows, 100))
    if (least := math.floor((share - 0.2 - chance) * 20) / 20) > 0:
        feature.presence.min_fraction = least
    if profile.present >= 10 and share >= 0.05:
        feature.presence.min_count = 1


def save_inferred(schema: Schema, uri: str) -> None:
    files.write(os.path.join(uri, FILE), text_format.MessageToString(schema))


def load_inferred(uri: str) -> Schema:
    return text_format.Parse(files.read(os.path.join(uri, FILE)), Schema())


def read(path: str) -> Schema | None:
    """The persistent schema, or None if there is no such file yet."""
    if not files.is_file(path):
        return None
    try:
        schema = text_format.Parse(_text(path), Schema())
    except text_format.ParseError as error:
        problem = re.sub(r"^\d+(:\d+)? : ", "", str(error)).replace("tensorflow.metadata.v0.", "")
        place = f"{path}, line {error.GetLine()}" if error.GetLine() else path
        raise InputError(f"{place}: {problem}\n{CURE}") from None
    for name, count in Counter(feature.name for feature in schema.feature).items():
        if count > 1:
            raise InputError(f"{path}: column {quote(name)} is described {count} times.\n{CURE}")
    return schema


def write(path: str, schema: Schema) -> None:
    """Entries that did not change keep their text, and every comment stays."""
    text = _revised(_text(path), schema) if files.is_file(path) else _HEADER + _render(schema)
    try:
        files.write(path if files.is_remote(path) else os.path.realpath(path), text)
    except OSError as error:
        raise InputError(
            f"{path}: the schema cannot be written ({error.strerror}).\n"
            "Set data.schema to a file that can be."
        ) from None


def _text(path: str) -> str:
    content = files.read(path)
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text.\n{CURE}") from None


def _render(schema: Schema) -> str:
    return str(text_format.MessageToString(schema, as_utf8=True))


def _revised(text: str, schema: Schema) -> str:
    unplaced = {
        field: {entry.name: entry for entry in getattr(schema, field)}
        for field in ("feature", "string_domain")
    }
    pieces = []
    for piece, was in _entries(text):
        now = Schema()
        now.CopyFrom(was)
        for field, entries in unplaced.items():
            now.ClearField(field)
            names = (entry.name for entry in getattr(was, field))
            getattr(now, field).extend(entries.pop(name) for name in names if name in entries)
        if was.HasField("dataset_constraints"):
            now.dataset_constraints.CopyFrom(schema.dataset_constraints)
        pieces.append(piece if now == was else _comments(piece) + _render(now))
    added = Schema(**{field: list(entries.values()) for field, entries in unplaced.items()})
    return "".join(pieces) + _render(added)


def _entries(text: str) -> Iterator[tuple[str, Schema]]:
    """Cuts the text after each top-level entry. Comments go with the entry below them."""
    piece, depth = "", 0
    for line in text.removesuffix("\n").split("\n"):
        piece += line + "\n"
        code = _STRING_OR_COMMENT.sub("", line)
        closed = sum(map(code.count, "}>]"))
        depth += sum(map(code.count, "{<[")) - closed
        if closed and depth == 0:
            yield piece, text_format.Parse(piece, Schema())
            piece = ""
    yield piece, text_format.Parse(piece, Schema())


def _comments(piece: str) -> str:
    return "".join(f"{comment}\n" for comment in _STRING_OR_COMMENT.findall(piece) if comment)
