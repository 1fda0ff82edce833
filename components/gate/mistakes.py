"""Keeps the mistakes that a model was surest of, in a form that a person can look at."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from PIL import Image, ImageOps

from tidegate.components.gate.answers import Answers, Classes
from tidegate.components.gate.rows import Values
from tidegate.records.dataset import IMAGE, IMAGE_FILE, Dataset
from tidegate.records.evaluation import Mistake

KEPT = 12
_MAX_COLUMNS, _MAX_CHARACTERS = 40, 120
_THUMBNAIL = (224, 224)


def shown_columns(dataset: Dataset) -> list[str]:
    if dataset.kind == "images":
        return [IMAGE_FILE, IMAGE]
    key = [dataset.key] if dataset.key else []
    return [*key, *(column.name for column in dataset.columns)][:_MAX_COLUMNS]


def surest(mistakes: Iterable[Mistake]) -> list[Mistake]:
    return sorted(mistakes, key=lambda mistake: -mistake.confidence)[:KEPT]


def update(
    kept: Sequence[Mistake],
    answers: Answers,
    columns: Mapping[str, Values],
    classes: Classes,
    dataset: Dataset,
) -> list[Mistake]:
    """`kept`, with those of a batch's mistakes that deserve a place."""
    bar = kept[-1].confidence if len(kept) == KEPT else -1
    (wrong,) = np.nonzero(~answers.correct & (answers.confidence > bar))
    found = []
    for row in wrong[np.argsort(-answers.confidence[wrong], kind="stable")[:KEPT]]:
        values = {name: columns[name][row] for name in shown_columns(dataset)}
        thumbnail = _thumbnail(values.pop(IMAGE)) if dataset.kind == "images" else None
        found.append(
            Mistake(
                actual=classes.names[answers.actual[row]],
                predicted=classes.names[answers.predicted[row]],
                confidence=float(answers.confidence[row]),
                values={name: _text(value) for name, value in values.items()},
                thumbnail=thumbnail,
            )
        )
    return surest([*kept, *found])


def _text(value: bytes | np.float32) -> str:
    if not isinstance(value, bytes):
        return "" if np.isnan(value) else np.format_float_positional(value, trim="-")
    text = value.decode(errors="replace")
    half = _MAX_CHARACTERS // 2
    return text if len(text) <= _MAX_CHARACTERS else f"{text[:half]}…{text[-half:]}"


def _thumbnail(encoded: bytes) -> str | None:
    try:
        with Image.open(io.BytesIO(encoded)) as stored:
            stored.draft("RGB", _THUMBNAIL)
            image = ImageOps.exif_transpose(stored) or stored
            if image.mode.startswith("I"):
                # Pillow would clip 16-bit grey to white.
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            image = image.convert("RGB")
    except (OSError, ValueError, SyntaxError):
        return None  # The model could decode it, and a picture is not worth a failed run.
    image.thumbnail(_THUMBNAIL)
    image.save(jpeg := io.BytesIO(), "JPEG", quality=85)
    return base64.b64encode(jpeg.getvalue()).decode()
