"""Where a network looked: how its answer changes as each part of an image is covered in turn."""

import base64
import io
import itertools
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageOps

from tidegate.columns import pictures
from tidegate.columns.values import Floats, Values
from tidegate.evaluation.explain import CannotExplainError
from tidegate.records.evaluation import Mistake
from tidegate.records.explanation import Attention, Explanation
from tidegate.scoring import Scorer

# A large network takes half a second for each image that it is asked about.
_MISTAKES = 4
# A patch is two cells by two, so that neighbours overlap. That makes 9 places.
_CELLS, _PATCH = 4, 2
_PLACES = list(itertools.product(range(_CELLS - _PATCH + 1), repeat=2))
_LONGEST_SIDE, _SHOWN = 640, 224
_COLOUR, _OPACITY = (255, 96, 0), 0.7


def explain(model: Scorer, mistakes: Sequence[Mistake]) -> Explanation:
    found = (_attention(model, mistake) for mistake in mistakes[:_MISTAKES])
    return Explanation(attention=tuple(filter(None, found)))


def _occlude(model: Scorer, image: Image.Image) -> tuple[Floats, float]:
    """For each cell the mean change in the answer while it is covered, and the largest of all."""
    pixels = np.asarray(image)
    rows, columns = (
        np.linspace(0, side, _CELLS + 1).round().astype(int) for side in pixels.shape[:2]
    )
    # The median is the ground, where there is one, and so adds no object of its own.
    cover, variants = np.median(pixels, axis=(0, 1)), [_png(pixels)]
    for row, column in _PLACES:
        covered = pixels.copy()
        covered[rows[row] : rows[row + _PATCH], columns[column] : columns[column + _PATCH]] = cover
        variants.append(_png(covered))
    (name,) = model.manifest.tensors
    _, answers = model.explained_outputs({name: np.array(variants, object)})
    if not np.isfinite(answers).all():
        raise CannotExplainError("the model's answers are not all finite")

    changes = abs(answers[1:] - answers[0]).max(axis=1)
    covers = np.zeros((len(_PLACES), _CELLS, _CELLS))
    for cells, (row, column) in zip(covers, _PLACES, strict=True):
        cells[row : row + _PATCH, column : column + _PATCH] = 1
    return np.tensordot(changes, covers, 1) / covers.sum(axis=0), float(changes.max())


def _attention(model: Scorer, mistake: Mistake) -> Attention | None:
    if not (mistake.payload and mistake.thumbnail):
        return None  # The image could not be decoded.
    upright = pictures.for_training(mistake.payload, shrink=_LONGEST_SIDE).content
    image = Image.open(io.BytesIO(upright)).convert("RGB")
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    heat, change = _occlude(model, image)
    return Attention(
        actual=mistake.actual,
        predicted=mistake.predicted,
        picture=_painted(image, heat),
        change=change,
    )


def _painted(image: Image.Image, heat: Floats) -> str:
    scale = _SHOWN / max(image.size)
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    grey = ImageOps.grayscale(image).resize(size).convert("RGB")
    opacity = _OPACITY * (heat - heat.min()) / (np.ptp(heat) or 1)
    mask = Image.fromarray((255 * opacity).astype(np.uint8)).resize(size)
    painted = Image.composite(Image.new("RGB", size, _COLOUR), grey, mask)
    painted.save(jpeg := io.BytesIO(), "JPEG", quality=85)
    return base64.b64encode(jpeg.getvalue()).decode()


def _png(pixels: Values) -> bytes:
    Image.fromarray(pixels).save(png := io.BytesIO(), "PNG", compress_level=0)
    return png.getvalue()
