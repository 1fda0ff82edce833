"""What `init` makes of a table's label: which column it is, and whether it is a quantity."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
import yaml

from tidegate.components.tables import names
from tidegate.components.tables.inference import digits, infer, labels, sample, tasks
from tidegate.components.tables.inference.roles import ColumnSample
from tidegate.components.tables.inference.sample import TextSample
from tidegate.components.tables.parsing import numbers, values
from tidegate.config import Data
from tidegate.errors import InputError, did_you_mean
from tidegate.metrics import METRICS
from tidegate.targets import TARGETS
from tidegate.wording import quote, some

_LABEL_NAMES = ("label", "target", "class", "y", "outcome")
_MOST_GUESSED_CLASSES = 20
_ONLY_FOR_CLASSES = (
    "data.positive",
    "data.label_not_missing",
    "gate.min_accuracy",
    "train.threshold",
    "train.class_weights",
)


def draw(data: Data) -> TextSample:
    """While the task is open, a label may have any number of values."""
    is_open = "task" not in data.model_fields_set
    return sample.draw(data.model_copy(update={"task": "regression"}) if is_open else data)


def with_label(
    drawn: TextSample, data: Data, overrides: Sequence[str] = ()
) -> tuple[Data, list[str]]:
    """With the label, the task and how the label is read, and what to say of them."""
    data = _as_the_file_spells(drawn, data)
    label = data.label or _obvious_label(drawn, {*data.ignore, data.split_by or ""})
    said = [] if data.label else [f'Took "{label}" as the label. If that is wrong, give --label.']
    column = _sample(drawn, label, data)
    task = data.task if "task" in data.model_fields_set else _implied_task(overrides)
    if task is None:
        task, reason = tasks.guess(column, _other_columns(drawn, label))
        (other,) = TARGETS.keys() - {task}
        if reason:
            said.append(
                f"Took {quote(label)} for {TARGETS[task].noun}: it has {reason}. "
                f"To predict {TARGETS[other].noun}, give --task {other}."
            )
    has_classes = TARGETS[task].has_classes
    settings, warnings = infer.label_settings(drawn, label) if has_classes else _amounts(column)
    guessed = {key: settings[key] for key in settings.keys() - data.model_fields_set}
    return data.model_copy(update={"label": label, "task": task, **guessed}), [*said, *warnings]


def of_rows(drawn: TextSample, data: Data) -> npt.NDArray[Any]:
    """The label of each row of the sample: its class's number, or a float that may be NaN."""
    text = drawn.columns[data.label or ""]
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
        if name != label and (role := infer.role_of(name, text, drawn.rows)).type:
            present = values.without_markers(text)
            yield numbers.parse_either_way(present) if role.type == "number" else present


def _implied_task(overrides: Sequence[str]) -> Any:
    """A setting that suits only one task outranks a guess at the other."""
    for key, _, text in (override.partition("=") for override in overrides):
        if key.strip() in _ONLY_FOR_CLASSES and yaml.safe_load(text) is not None:
            return "classification"
        if key.strip() == "gate.metric" and text.strip() in METRICS:
            return METRICS[text.strip()].target
    return None


def _amounts(label: ColumnSample) -> tuple[dict[str, Any], list[str]]:
    """What to set in `data` so that a quantity can be read, and what to say."""
    role = digits.role_of(label) if len(label.present) else None
    settings = role.settings if role else {}
    warnings = [
        f"{quote(label.name)} has {value}, far below its other values. If that means "
        '"unknown", list it in data.missing, and set data.unlabelled: skip.'
        for value in settings.get("missing", ())
        if "suffixes" not in settings
    ]
    return ({"label_suffixes": settings["suffixes"]} if "suffixes" in settings else {}), warnings


def _as_the_file_spells(drawn: TextSample, data: Data) -> Data:
    def spelt(flag: str, name: str) -> str:
        if not (found := names.match([name], drawn.layout.names)):
            hint = did_you_mean(name, drawn.layout.names)
            raise InputError(f"{flag}: {drawn.layout.path} has no column {quote(name)}.{hint}")
        return found[name]

    update = {
        "sheet": drawn.layout.sheet or data.sheet,
        "label": data.label and spelt("--label", data.label),
        "split_by": data.split_by and spelt("--split-by", data.split_by),
        "ignore": tuple(spelt("--ignore", name) for name in data.ignore),
    }
    return data.model_copy(update=update)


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
