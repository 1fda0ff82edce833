"""Keeps the worst mistakes of a model, in a form that a person can look at."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from tidegate.columns.image import pictures
from tidegate.dataset.stored import Values
from tidegate.records.dataset import IMAGE, IMAGE_FILE, Dataset
from tidegate.records.evaluation import Mistake
from tidegate.targets import Answers, Labels

KEPT = 12
_MAX_COLUMNS, _MAX_CHARACTERS = 40, 120


def shown_columns(dataset: Dataset) -> list[str]:
    if dataset.has_images:
        return [IMAGE_FILE, IMAGE]
    key = [dataset.key] if dataset.key else []
    return [*key, *(column.name for column in dataset.columns)][:_MAX_COLUMNS]


def surest(mistakes: Iterable[Mistake]) -> list[Mistake]:
    return sorted(mistakes, key=lambda mistake: -mistake.severity)[:KEPT]


def with_batch(
    kept: Sequence[Mistake],
    answers: Answers,
    columns: Mapping[str, Values],
    labels: Labels,
    dataset: Dataset,
) -> list[Mistake]:
    """`kept`, with those of a batch's mistakes that deserve a place."""
    bar = kept[-1].severity if len(kept) == KEPT else -1
    severity = answers.severity
    (wrong,) = np.nonzero(severity > bar)
    found = []
    for row in wrong[np.argsort(-severity[wrong], kind="stable")[:KEPT]]:
        values = {name: columns[name][row] for name in shown_columns(dataset)}
        image = values.pop(IMAGE) if dataset.has_images else None
        example = {
            "payload": image,
            "thumbnail": image and pictures.thumbnail(image),
            "values": {name: _text(value) for name, value in values.items()},
        }
        found.append(labels.mistake(answers, row).model_copy(update=example))
    return surest([*kept, *found])


def _text(value: bytes | np.float32) -> str:
    if not isinstance(value, bytes):
        return "" if np.isnan(value) else np.format_float_positional(value, trim="-")
    text = value.decode(errors="replace")
    half = _MAX_CHARACTERS // 2
    return text if len(text) <= _MAX_CHARACTERS else f"{text[:half]}…{text[-half:]}"
