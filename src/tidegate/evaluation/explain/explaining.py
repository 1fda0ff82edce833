"""The Evaluator's second task: explaining the candidate.

For a table, it saves the background for Shapley values, each column's importance, and the top
columns' partial dependence. For images, it saves occlusion maps of the worst mistakes.
"""

import base64
import dataclasses
import io
import itertools
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress

import numpy as np
import tensorflow as tf
from PIL import Image, ImageOps

from tidegate import scoring
from tidegate.columns import COLUMN_TYPES, pictures
from tidegate.columns.base import MOST_POINTS, Sweep
from tidegate.columns.values import Floats, Values
from tidegate.dataset.stored import StoredSplit
from tidegate.evaluation.explain import CannotExplainError, importance
from tidegate.evaluation.explain.importance import Sample
from tidegate.records.base import Record
from tidegate.records.evaluation import Evaluation, Mistake
from tidegate.records.explanation import Attention, Background, Effect, Explanation, Importance
from tidegate.records.manifest import Manifest
from tidegate.scoring import CannotScoreError, Scorer, take
from tidegate.targets import target_of

_BACKGROUND_ROWS = 16
_TOP_COLUMNS = 6
_MOST_CLASSES = 3
# Of a date's parts, one is left out if it moves the answer less than this share of another.
_WORTH_SHOWING = 0.25

# A large network takes half a second for each image that it is asked about.
_MISTAKES_MAPPED = 4
# A patch is two cells by two, so that neighbours overlap. That makes 9 places.
_CELLS, _PATCH = 4, 2
_PLACES = list(itertools.product(range(_CELLS - _PATCH + 1), repeat=2))
_LONGEST_SIDE, _SHOWN_SIDE = 640, 224
_COLOUR, _OPACITY = (255, 96, 0), 0.7


def explain(
    examples: str, candidate: Scorer, served: str | None, evaluation: Evaluation, folder: str
) -> None:
    """Saves what it finds in `folder`. A model that cannot be explained keeps its verdict."""
    with closing(candidate) as model:
        try:
            if model.manifest.has_images:
                _of_images(model, evaluation.mistakes).save(folder)
            else:
                for record in _of_table(model, StoredSplit.of(examples), served, evaluation.metric):
                    record.save(folder)
        except CannotExplainError as error:
            Explanation(problem=str(error)).save(folder)
        except tf.errors.InvalidArgumentError:
            Explanation(problem="the model refuses examples that were altered").save(folder)


def _of_table(
    model: Scorer, split: StoredSplit, served: str | None, metric: str
) -> Iterator[Record]:
    names = list(model.manifest.tensors)
    drawn = importance.draw_sample(split, names, importance.sample_size(len(names)))
    yield _background(drawn, model.manifest)
    found, ranked = _importance(model, split, drawn, metric)
    yield found
    before, at_release = _of_served(served, split, metric) if served else (None, False)
    yield Explanation(
        served=before,
        served_at_release=at_release,
        effects=tuple(_effects(model, drawn, ranked[:_TOP_COLUMNS])),
    )


def _background(drawn: Sample, manifest: Manifest) -> Background:
    """Each column is chosen and ordered apart from the others, so no row is anybody's."""
    random = np.random.default_rng(0)
    rows = random.permutation(drawn.population)[: len(drawn)]
    columns = {}
    for column in manifest.columns:
        values = drawn.columns[column.name][rows]
        typical = COLUMN_TYPES[column.type].typical(values, _BACKGROUND_ROWS)
        columns[column.name] = _stored(random.permutation(typical))
    return Background(columns=columns)


def _stored(values: Values) -> tuple[float | str | None, ...]:
    if values.dtype == object:
        return tuple(value.decode(errors="replace") or None for value in values)
    return tuple(None if np.isnan(value) else float(str(value)) for value in values)


def _importance(
    model: Scorer, split: StoredSplit, drawn: Sample, metric: str
) -> tuple[Importance, list[str]]:
    dataset = split.dataset
    labels = target_of(dataset).labels_of(dataset, model.manifest, None)
    return importance.measure(model, drawn, dataset.label, labels, metric)


def _of_served(folder: str, split: StoredSplit, metric: str) -> tuple[Importance | None, bool]:
    """The served model's importance, and whether it is that of its release or measured now.

    The gate has already said why a served model cannot be scored.
    """
    with suppress(CannotScoreError, CannotExplainError), scoring.blaming_the_export():
        if (stored := Importance.find(folder)) and stored.metric == metric:
            return stored, True
        with closing(Scorer.of_served(folder)) as model:
            feeds, label = scoring.feeds_of(model, split), split.dataset.label
            sources = [feed.source for feed in feeds]
            drawn = importance.draw_sample(split, sources, importance.sample_size(len(feeds)))
            columns = scoring.converted(feeds, drawn.columns) | {label: drawn.columns[label]}
            drawn = dataclasses.replace(drawn, columns=columns)
            return _importance(model, split, drawn, metric)[0], False
    return None, False


def _effects(model: Scorer, sample: Sample, names: Sequence[str]) -> Iterator[Effect]:
    """Partial dependence: the mean prediction as one column changes and the others stay."""
    outputs, answers = model.explained_outputs(sample.columns)
    types = {column.name: column.type for column in model.manifest.columns}
    # A row's place in its batch changes the last digits of its answer.
    rounding = np.finfo(np.float32).eps * abs(answers).max()
    for name in names:
        sweeps = COLUMN_TYPES[types[name]].sweeps(sample.columns[name], answers)
        means = [(s, _means(model, sample, name, s, answers)) for s in sweeps if len(s.trials) > 1]
        means = [(sweep, each) for sweep, each in means if np.isfinite(each).all()]
        most = max((np.ptp(each, axis=0).max() for _, each in means), default=0)
        for sweep, each in means:
            if np.ptp(each, axis=0).max() > max(_WORTH_SHOWING * most, rounding):
                yield _effect(name, sweep, outputs, each)


def _means(model: Scorer, sample: Sample, name: str, sweep: Sweep, answers: Floats) -> Floats:
    """A row for each trial, a column for each of the model's numbers."""
    rows = np.concatenate([trial.rows for trial in sweep.trials])
    values = np.concatenate([trial.values for trial in sweep.trials])
    _, after = model.explained_outputs(take(sample.columns, rows) | {name: values})
    each = answers[rows] - after if sweep.removes else after
    starts = np.cumsum([0, *(len(trial.rows) for trial in sweep.trials[:-1])])
    weights = sample.weights[rows, None]
    return np.asarray(np.add.reduceat(weights * each, starts) / np.add.reduceat(weights, starts))


def _effect(name: str, sweep: Sweep, outputs: Sequence[str], means: Floats) -> Effect:
    """Of the classes that move most."""
    classes = np.sort(np.argsort(-np.ptp(means, axis=0), kind="stable")[:_MOST_CLASSES])
    points = np.arange(len(means))
    if sweep.removes:
        points = np.argsort(-abs(means[:, classes]).max(axis=1), kind="stable")[:MOST_POINTS]
    return Effect(
        column=name,
        axis=sweep.axis,
        part=sweep.part,
        points=tuple(sweep.trials[point].point for point in points),
        answers={outputs[each]: tuple(means[points, each].tolist()) for each in classes},
    )


def _of_images(model: Scorer, mistakes: Sequence[Mistake]) -> Explanation:
    """Occlusion maps: how the prediction changes as each part of an image is covered in turn."""
    found = (_attention(model, mistake) for mistake in mistakes[:_MISTAKES_MAPPED])
    return Explanation(attention=tuple(filter(None, found)))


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
        picture=_heat_map(image, heat),
        change=change,
    )


def _occlude(model: Scorer, image: Image.Image) -> tuple[Floats, float]:
    """For each cell the mean change in the answer while it is covered, and the largest of all."""
    pixels = np.asarray(image)
    rows, columns = (
        np.linspace(0, side, _CELLS + 1).round().astype(int) for side in pixels.shape[:2]
    )
    # The median colour is usually the background's, and so adds no object of its own.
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


def _heat_map(image: Image.Image, heat: Floats) -> str:
    scale = _SHOWN_SIDE / max(image.size)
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
