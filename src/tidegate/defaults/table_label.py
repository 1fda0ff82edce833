"""A table's label: which column it is, how it is read, and whether it is a class or a number.

Whole numbers can be either: minutes and counts, or class indices. They are told apart by the
column's name, by their distribution, and by whether rows with neighbouring values are alike.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from tidegate import names
from tidegate.columns import COLUMN_TYPES, values
from tidegate.columns.category.read import na_seems_a_value
from tidegate.columns.number import numbers, spans
from tidegate.columns.roles import FEW, ColumnSample, matching, mostly
from tidegate.config import Data
from tidegate.dataset import sample
from tidegate.dataset.sample import TextSample
from tidegate.defaults import column_roles
from tidegate.defaults.inference import Inference
from tidegate.errors import InputError
from tidegate.records.dataset import Task
from tidegate.targets import TARGETS
from tidegate.targets.classification import labels
from tidegate.wording import quote, some

_LABEL_NAMES = ("label", "target", "class", "y", "outcome")
_MOST_GUESSED_CLASSES = 20

Floats = npt.NDArray[np.float64]

_NAMES_A_CLASS = re.compile(
    r"\b(id|code|zip|zipcode|postcode|plz|sku|class|category|type|kind|status|cluster|segment|group"
    r"|species|digit|topic|intent|version)$"
)
_NAMES_AN_AMOUNT = re.compile(
    r"^(n|num|no of|number of) |\b(count|cnt|qty|quantity|amount|total|price|cost|fee|salary|wage"
    r"|income|revenue|sales|units|demand|age|years?|months|weeks|days|nights|hours|minutes|mins"
    r"|seconds|duration|delay|length|weight|height|distance|temperature|visits|percent|pct)\b"
)
# Up to this many whole numbers, as in a rating, each can be learnt as a class.
_SCALE = 10
_YEARS = 1700, 2100
# How unlike the rows of neighbouring values are, against those of any two. Codes have about 1.
_ALIKE, _UNRELATED = 0.5, 0.75
_LEAST_ROWS, _MOST_LEVELS, _MOST_COLUMNS = 5, 10, 100


class _Guess(NamedTuple):
    task: Task
    reason: str = ""
    """What the label has, where it might be taken the other way."""


def draw(found: Inference) -> TextSample:
    data = found.config.data
    if data.label is None and "data.label" not in found.open:
        raise InputError("data.label is missing. Name the column to predict.")
    # While the task is open, a label may have any number of values.
    is_open = "data.task" in found.open
    return sample.draw(data.model_copy(update={"task": "regression"}) if is_open else data)


def choose(found: Inference, drawn: TextSample, excluded: str = "") -> None:
    """The label, the task and how the label is read. `excluded` cannot be the label."""
    data = as_spelt(found.config.data, drawn.layout.names)
    label = data.label or _obvious_label(drawn, {*data.ignore, data.split_by or "", excluded})
    if data.label is None:
        found.choose("data.label", label)
        found.warnings.append(
            f'Took "{label}" as the label. If it is not, set data.label (init --label).'
        )
    column = _sample(drawn, label, data)
    # A setting that suits only one task outranks a guess at the other.
    task, *others = found.config.tasks()
    if others:
        task, reason = _guess_task(column, _other_columns(drawn, label))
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
    if spans.are_in_seconds(text):
        return spans.seconds(text, "h:m")
    if not suffixes:
        return numbers.parse_either_way(text)
    bare, factors = numbers.without_suffixes(text, suffixes)
    return pc.multiply(numbers.parse_either_way(bare), factors)


def _sample(drawn: TextSample, label: str, data: Data) -> ColumnSample:
    text = drawn.columns[label]
    present = values.without_markers(text, data.missing).drop_null()
    source_type, has_na = drawn.types.get(label), column_roles.numbers_have_na(drawn)
    return ColumnSample(label, text, present, drawn.rows, False, source_type, data, has_na)


def _other_columns(drawn: TextSample, label: str) -> Iterator[pa.Array]:
    """Without those that number the rows: in a file sorted by its label, they follow it."""
    for name, text in drawn.columns.items():
        if name != label and (role := column_roles.role_of(name, text, drawn.rows)).type:
            present = values.without_markers(text)
            yield numbers.parse_either_way(present) if role.type == "number" else present


def _choose_classes(found: Inference, label: ColumnSample) -> None:
    # A class made of missing labels does more harm than a level made of missing values.
    if (
        "data.label_not_missing" in found.open
        and na_seems_a_value(label.text, share=1)
        and not label.numbers_have_na
    ):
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
    """One with a name such as `label`, or else the last column if it stands out as classes."""
    if drawn.layout.looks_headless:
        raise InputError(
            f"{drawn.layout.path}: the first row looks like data, not a header.\n"
            "Name the columns in data.columns (init --columns), or if it is a header, set "
            "data.label (init --label)."
        )
    sizes = {
        name: len(set(labels.classes({}, spellings.to_pylist()).values()))
        for name, text in drawn.columns.items()
        if name not in ignored
        and len(spellings := values.without_markers(text.unique()).drop_null()) <= 100
    }
    candidates = [name for name, size in sizes.items() if 2 <= size <= _MOST_GUESSED_CLASSES]
    named = [name for name in drawn.columns if names.fold(name) in _LABEL_NAMES]
    if len(named) == 1 and named[0] not in ignored:
        return named[0]
    last = drawn.layout.names[-1]
    if not named and last in candidates and (sizes[last] == 2 or len(candidates) == 1):
        return last
    likely = some(named or candidates or drawn.columns, 20)
    raise InputError(
        f"{drawn.layout.path}: which column is to be predicted?\n"
        f"Name it in data.label (init --label), such as {likely}."
    )


def _guess_task(label: ColumnSample, features: Iterable[pa.Array]) -> _Guess:
    """`features` are of the same rows: numbers or strings, and null where a value is missing."""
    distinct = label.present.unique()
    if len(set(labels.classes({}, distinct.to_pylist()).values())) <= 2:
        return _Guess("classification")
    parsed = numbers.parse_either_way(label.present)
    levels, counts = np.unique(parsed.drop_null().to_numpy(), return_counts=True)
    if not mostly("number", label.present, parsed, may_be_levels=len(levels) <= FEW):
        role = COLUMN_TYPES["number"].recognise(label)
        is_amount = role is not None and role.type == "number"
        return _Guess("regression", role.reason) if role and is_amount else _Guess("classification")
    if len(levels) <= 2:
        return _Guess("classification")

    are_whole = not np.any(levels % 1)
    noun = "whole numbers" if are_whole else "numbers"
    found = f"{len(levels):,} {noun} from {_formatted(levels[0])} to {_formatted(levels[-1])}"
    if labels.are_too_many_numbers(len(levels), counts.sum()):
        return _Guess("regression", found)
    if len(padded := matching(distinct, r"^0\d+(\.\d+)?$")):
        return _Guess("classification", f"codes such as {quote(padded[0].as_py())}")
    if _NAMES_A_CLASS.search(name := " ".join(label.words)):
        return _Guess("classification", f"{found}, and is named like a code")
    if not are_whole or _NAMES_AN_AMOUNT.search(name):
        return _Guess("regression", found)
    every_row = numbers.parse_either_way(label.text).to_numpy(zero_copy_only=False)
    are_amounts = _are_amounts(levels, counts, _roughness(every_row, levels, counts, features))
    return _Guess("regression" if are_amounts else "classification", found)


def _are_amounts(levels: Floats, counts: npt.NDArray[np.intp], roughness: float | None) -> bool:
    """For whole numbers that could each be learnt as a class."""
    are_alike = roughness is not None and roughness <= _ALIKE
    are_unrelated = roughness is not None and roughness >= _UNRELATED
    are_consecutive = len(levels) >= 0.8 * (np.ptp(levels) + 1)
    if len(levels) <= _SCALE:
        # A count dies away, and next week may bring a higher one. A rating has an end.
        dies_away = counts[-1] < counts.max() / 50 and counts.argmax() <= 2
        are_in_order = roughness is not None and not are_unrelated
        return bool(levels[0] == 0 and len(levels) > 4 and dies_away and are_in_order)
    are_years = are_consecutive and _YEARS[0] <= levels[0] and levels[-1] <= _YEARS[1]
    if are_alike or are_years or levels[0] < -1:
        return True
    if are_unrelated:
        # A fare or a distance follows from the route, whatever the next one up may be.
        return not (
            are_consecutive or len(levels) <= FEW or len({len(str(s)) for s in levels}) == 1
        )
    is_numbered = are_consecutive and levels[0] <= 1
    has_thin_tail = counts[-max(2, len(counts) // 10) :].mean() < counts.max() / 10
    return bool(has_thin_tail or not (is_numbered or len(levels) <= FEW))


def _roughness(
    label: Floats, levels: Floats, counts: npt.NDArray[np.intp], features: Iterable[pa.Array]
) -> float | None:
    """Von Neumann's ratio of the columns' means by label, less what chance gives.

    None if the columns tell too little of the label to say.
    """
    common = levels[counts >= _LEAST_ROWS]
    if len(common) < 4:
        return None
    rows = np.isin(label, common)
    group = np.searchsorted(common, label[rows])
    size = np.bincount(group)
    # Each pair of values counts as far as its rows can be trusted.
    weight = 1 / np.add.outer(1 / size, 1 / size)
    next_weight = np.diag(weight, 1)
    near = anywhere = 0.0
    for column, _ in zip(features, range(_MOST_COLUMNS), strict=False):
        for measure in _measures(column.filter(pa.array(rows))):
            means = np.bincount(group, measure) / size
            noise = (measure - means[group]).var() * len(group) / (len(group) - len(size))
            between = size @ (means - measure.mean()) ** 2 / (len(size) - 1)
            if not between > noise * (1 + 6 * (2 / (len(size) - 1)) ** 0.5) + 1e-9:
                continue
            gaps = weight * np.subtract.outer(means, means) ** 2 - noise * (1 - np.eye(len(size)))
            near += np.diag(gaps, 1).sum() / next_weight.sum() / measure.var()
            anywhere += gaps.sum() / (weight.sum() - np.trace(weight)) / measure.var()
    return near / anywhere if anywhere > 0 else None


def _measures(column: pa.Array) -> list[Floats]:
    """A number's rank, or whether a string is each of the commonest."""
    if pa.types.is_floating(column.type):
        filled = column.fill_null(-np.inf).to_numpy()
        return [np.sort(filled).searchsorted(filled).astype(float)]
    codes = column.fill_null("").dictionary_encode().indices.to_numpy()
    return [(codes == code) * 1.0 for code in np.argsort(-np.bincount(codes))[:_MOST_LEVELS]]


def _formatted(size: float) -> str:
    return f"{size:,.0f}" if 1e4 <= abs(size) < 1e15 else f"{size:.4g}"
