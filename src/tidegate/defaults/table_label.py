"""A table's label: which column it is, its task, and how it is read."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from tidegate import names
from tidegate.columns import COLUMN_TYPES, values
from tidegate.columns.category.read import na_seems_a_value
from tidegate.columns.number import numbers
from tidegate.columns.roles import ColumnSample
from tidegate.config import Data
from tidegate.dataset import sample
from tidegate.dataset.sample import TextSample
from tidegate.defaults import column_roles, tasks
from tidegate.defaults.inference import Inference
from tidegate.errors import InputError
from tidegate.targets import TARGETS
from tidegate.targets.classification import labels
from tidegate.wording import quote, some

_LABEL_NAMES = ("label", "target", "class", "y", "outcome")
_MOST_GUESSED_CLASSES = 20


def draw(found: Inference) -> TextSample:
    data = found.config.data
    if data.label is None and "data.label" not in found.open:
        raise InputError("data.label is missing. Name the column to predict.")
    # While the task is open, a label may have any number of values.
    is_open = "data.task" in found.open
    return sample.draw(data.model_copy(update={"task": "regression"}) if is_open else data)


def choose(found: Inference, drawn: TextSample, unlike: str = "") -> None:
    """The label, the task and how the label is read. `unlike` is a column that is no label."""
    data = as_spelt(found.config.data, drawn.layout.names)
    label = data.label or _obvious_label(drawn, {*data.ignore, data.split_by or "", unlike})
    if data.label is None:
        found.choose("data.label", label)
        found.warnings.append(f'Took "{label}" as the label. If that is wrong, give --label.')
    column = _sample(drawn, label, data)
    # A setting that suits only one task outranks a guess at the other.
    task, *others = found.config.tasks()
    if others:
        task, reason = tasks.guess(column, _other_columns(drawn, label))
        (other,) = TARGETS.keys() - {task}
        if reason:
            found.warnings.append(
                f"Took {quote(label)} for {TARGETS[task].noun}: it has {reason}. "
                f"To predict {TARGETS[other].noun}, set data.task (init --task {other})."
            )
    found.choose("data.task", task, f"the model predicts {TARGETS[task].noun}")
    if TARGETS[task].has_classes:
        _choose_classes(found, column)
    else:
        _choose_suffixes(found, column)


def as_spelt(data: Data, columns: Sequence[str]) -> Data:
    """With the columns that it names spelt as the file spells them."""
    spelt = names.match([*filter(None, (data.label, data.split_by)), *data.ignore], columns)
    update: dict[str, Any] = {
        key: spelt[name] for key in ("label", "split_by") if (name := getattr(data, key)) in spelt
    }
    if data.ignore:
        update["ignore"] = tuple(spelt.get(name, name) for name in data.ignore)
    return data.model_copy(update=update)


def of_rows(drawn: TextSample, data: Data) -> npt.NDArray[Any]:
    """The label of each row of the sample: its class's number, or a float that may be NaN."""
    text = drawn.columns[as_spelt(data, list(drawn.columns)).label or ""]
    if TARGETS[data.task].has_classes:
        class_of = labels.classes({}, text.unique().to_pylist())
        found = pc.dictionary_encode(values.each(text, class_of.get, text.type)).indices
    else:
        found = as_numbers(values.without_markers(text, data.missing), data.label_suffixes)
    each: npt.NDArray[Any] = found.to_numpy(zero_copy_only=False)
    return each


def as_numbers(text: pa.Array, suffixes: dict[str, float] | None = None) -> pa.Array:
    if (spans := numbers.seconds(text)) is not None:
        return spans
    if not suffixes:
        return numbers.parse_either_way(text)
    bare, factors = numbers.without_suffixes(text, suffixes)
    return pc.multiply(numbers.parse_either_way(bare), factors)


def _sample(drawn: TextSample, label: str, data: Data) -> ColumnSample:
    text = drawn.columns[label]
    present = values.without_markers(text, data.missing).drop_null()
    return ColumnSample(label, text, present, drawn.rows, False, drawn.types.get(label), data)


def _other_columns(drawn: TextSample, label: str) -> Iterator[pa.Array]:
    """Without those that number the rows: in a file sorted by its label, they follow it."""
    for name, text in drawn.columns.items():
        if name != label and (role := column_roles.role_of(name, text, drawn.rows)).type:
            present = values.without_markers(text)
            yield numbers.parse_either_way(present) if role.type == "number" else present


def _choose_classes(found: Inference, label: ColumnSample) -> None:
    # A class made of missing labels does more harm than a level made of missing values.
    if "data.label_not_missing" in found.open and na_seems_a_value(label.text, share=1):
        found.choose("data.label_not_missing", ["NA"])
        found.warnings.append(
            f'Took NA for a class of {quote(label.name)}. If it means "missing", set '
            "data.label_not_missing to []."
        )


def _choose_suffixes(found: Inference, label: ColumnSample) -> None:
    role = COLUMN_TYPES["number"].recognise(label) if len(label.present) else None
    settings = role.settings if role else {}
    if "suffixes" in settings:
        reason = "what may follow the label, and what each multiplies it by"
        found.choose("data.label_suffixes", settings["suffixes"], reason)
        return
    found.warnings += [
        f"{quote(label.name)} has {value}, far below its other values. If that means "
        '"unknown", list it in data.missing, and set data.unlabelled: skip.'
        for value in settings.get("missing", ())
    ]


def _obvious_label(drawn: TextSample, ignored: set[str]) -> str:
    """One with a telling name, or else the last column if it stands out as classes."""
    if drawn.layout.looks_headless:
        raise InputError(
            f"{drawn.layout.path}: the first row looks like data, not a header.\n"
            "Name the columns with --columns, or if it is a header, give --label."
        )
    sizes = {
        name: len(set(labels.classes({}, spellings.to_pylist()).values()))
        for name, text in drawn.columns.items()
        if name not in ignored
        and len(spellings := values.without_markers(text.unique()).drop_null()) <= 100
    }
    candidates = [name for name, size in sizes.items() if 2 <= size <= _MOST_GUESSED_CLASSES]
    telling = [name for name in drawn.columns if names.fold(name) in _LABEL_NAMES]
    if len(telling) == 1 and telling[0] not in ignored:
        return telling[0]
    last = drawn.layout.names[-1]
    if not telling and last in candidates and (sizes[last] == 2 or len(candidates) == 1):
        return last
    likely = some(telling or candidates or drawn.columns, 20)
    raise InputError(
        f"{drawn.layout.path}: which column is to be predicted?\nGive --label, such as {likely}."
    )
