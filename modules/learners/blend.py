"""The `trees` and `auto` learners: cross-validated members, weighted by their out-of-fold loss."""

import contextlib
import dataclasses
import functools
import os
import pickle
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from threadpoolctl import threadpool_limits

from tidegate import files
from tidegate.modules.estimator.summaries import SummaryWriter
from tidegate.modules.features.terms import TERMS
from tidegate.modules.fitting import Fitted, Fitting, HeldOut, Predictor
from tidegate.modules.learners import members, stacking
from tidegate.modules.learners.folds import Progress, TrainingRows
from tidegate.modules.learners.members import Member, Ratios
from tidegate.modules.learners.task import TableTask, load_rows
from tidegate.modules.learners.trees import (
    Recipe,
    TreeColumns,
    boost,
    for_ratios,
    own_recipe,
    recipes,
)
from tidegate.modules.task import Features
from tidegate.records import training
from tidegate.records.encoding import FLOATS, IDS, RANKS, Encoding
from tidegate.targets.answers import Floats
from tidegate.targets.graph import to_logits
from tidegate.wording import quote, some

FitMember = Callable[[Mapping[str, Member], Progress], Member]
"""Fits a member, given those before it."""

_TREES_ALONE, _LINEAR, _NETWORK, _TEXT = "trees", "linear", "network", "text"
_LINEAR_OF_RATIOS = "linear of ratios"
_STEPS_A_MEMBER = 100
_ALWAYS_READ = {"class_weights", "threshold", "seed", "refit", "loss"}
_NEVER_READ = {"warm_start", "monitor", "export_latest", "batch_norm"}
_NETWORK_SETTINGS = {"hidden_units", "dropout", "batch_norm"}


_QUICK = Recipe("screening", leaves=12, learning_rate=0.2, rounds=100, l2=10, column_share=0.5)
# Noise columns are looked for from _WIDE columns up, and at most down to _FEWEST.
_WIDE, _FEWEST, _MOST_CLASSES, _MOST_ROWS = 40, 8, 16, 50_000
_COSTLY_CELLS = 1_000_000
# In standard errors.
_CLEARLY = 4


def fit(fitting: Fitting) -> Fitted:
    """Reuses the members that a killed run left in the folder."""
    task = fitting.task
    assert isinstance(task, TableTask)
    data, warnings = load_rows(task)
    warnings += _opposed_constraints(data, task)
    # Folds run side by side. More threads would only wait, and make sums depend on their number.
    with threadpool_limits(1, "blas"):
        terms = data.rows.features.get(TERMS)
        if selection := screen(data):
            data = selection.training_rows(data)
            warnings.append(selection.describe())
        text, first = None, {}
        if terms is not None:
            data, text, first[_TEXT] = _with_text(data, terms, task.output_names)
        columns, ratios = TreeColumns(data), Ratios.of(data)
        others, resumed = _fit_each(_member_fitters(fitting, columns, ratios), fitting.folder)
        fitted = {**first, **others}

    shares = members.choose_weights(data, list(fitted.values()))
    chosen = [(each, share) for each, share in zip(fitted.values(), shares, strict=True) if share]
    scores = np.sum([share * each.held_out for each, share in chosen], axis=0)
    temperature = members.choose_temperature(data, scores)
    scores /= temperature
    labels = data.rows.labels[data.held_out]
    measured = task.head.measure(data.objective.predictions(scores), labels)

    def read(features: Features) -> Features:
        kept = selection.features(features, tf.gather) if selection else features
        return text.tensors({**features, **kept}) if text else kept

    def logits(features: Features, session: tf.compat.v1.Session) -> tf.Tensor:
        with tf.name_scope("blend"):
            return _blended_logits(columns, ratios, chosen, read(features), session) / temperature

    def shown(scores: Floats) -> float:
        return data.objective.shown(data.loss(scores))

    blend = training.Blend(
        members=tuple(
            training.Member(name=name, loss=shown(m.held_out), weight=w, seconds=m.seconds)
            for (name, m), w in zip(fitted.items(), shares, strict=True)
        ),
        loss=shown(scores),
        measure=data.objective.measure,
        held_out=data.describe(),
        temperature=temperature,
    )
    record = _record(fitting, fitted, blend, resumed, [*warnings, *_ignored(task, fitted)])
    metrics = {**measured.values, "loss": data.loss(scores)}
    held_out = HeldOut(scores[:, 0], data.rows.take(data.held_out), data.encoding, read)
    return Fitted(Predictor(logits, measured.ranking, held_out=held_out), metrics, record)


def _blended_logits(
    columns: TreeColumns,
    ratios: Ratios | None,
    chosen: Sequence[tuple[Member, float]],
    features: Features,
    session: tf.compat.v1.Session,
) -> tf.Tensor:
    parts = [
        share * ratios.logits(each, features, session)
        for each, share in chosen
        if ratios and each.is_of_ratios
    ]
    if plain := [(each, share) for each, share in chosen if not each.is_of_ratios]:
        parts.append(members.summed_logits(columns, plain, features, session))
    return tf.add_n(parts)


def _with_text(
    data: TrainingRows, terms: Any, outputs: Sequence[str]
) -> tuple[TrainingRows, stacking.TextColumns, Member]:
    """Adds the text model's scores as columns for the other members, and makes it a member."""
    start, objective = time.monotonic(), data.objective
    rows = dataclasses.replace(data.rows, features={**data.rows.features, TERMS: terms})
    data, text, held_out = stacking.for_folds(dataclasses.replace(data, rows=rows), outputs)

    def logits(features: Features, session: tf.compat.v1.Session) -> tf.Tensor:
        return to_logits(objective, features[stacking.SCORES])

    return data, text, Member(held_out, network=logits, seconds=time.monotonic() - start)


def _member_fitters(
    fitting: Fitting, columns: TreeColumns, ratios: Ratios | None
) -> dict[str, FitMember]:
    model, data = fitting.task.model, columns.data
    is_mixed = model.name != _TREES_ALONE
    kinds = recipes(data, model.effort)
    if model.trees.model_fields_set:
        kinds = [own_recipe(model.trees), *(kinds if is_mixed else [])]

    def trees(recipe: Recipe, earlier: Mapping[str, Member], progress: Progress) -> Member:
        return members.trees_member(columns, recipe, earlier.get(_LINEAR), progress)

    fitters: dict[str, FitMember] = {}
    if is_mixed:
        fitters[_LINEAR] = lambda _, progress: members.linear_member(data, progress)
    for recipe in kinds:
        fitters[recipe.name] = functools.partial(trees, recipe)
    if ratios and (is_mixed or not model.trees.model_fields_set):
        fitters |= _ratio_fitters(ratios, for_ratios(data, model.effort), is_mixed)
    # The network cannot keep a feature monotone.
    if is_mixed and model.effort != "quick" and not data.monotone.any():
        fitters[_NETWORK] = lambda earlier, progress: members.network_member(
            fitting, data, earlier.values(), progress
        )
    return fitters


def _ratio_fitters(ratios: Ratios, recipe: Recipe, is_mixed: bool) -> dict[str, FitMember]:
    def linear(earlier: Mapping[str, Member], progress: Progress) -> Member:
        return ratios.rescaled(members.linear_member(ratios.columns.data, progress))

    def trees(earlier: Mapping[str, Member], progress: Progress) -> Member:
        base = earlier.get(_LINEAR_OF_RATIOS)
        return ratios.rescaled(members.trees_member(ratios.columns, recipe, base, progress))

    return {_LINEAR_OF_RATIOS: linear, recipe.name: trees} if is_mixed else {recipe.name: trees}


def _fit_each(fitters: Mapping[str, FitMember], folder: str) -> tuple[dict[str, Member], int]:
    """The members, and how many of them an earlier run had fitted."""

    def progress(index: int, share: float, loss: float) -> None:
        step = round((index + share) * _STEPS_A_MEMBER)
        training.report_progress(step, len(fitters) * _STEPS_A_MEMBER, loss)

    fitted: dict[str, Member] = {}
    resumed = 0
    for index, (name, fit_member) in enumerate(fitters.items()):
        file = os.path.join(folder, "members", name)
        if files.is_file(file):
            fitted[name], resumed = pickle.loads(files.read(file)), resumed + 1
            continue
        start = time.monotonic()
        member = fit_member(fitted, functools.partial(progress, index))
        fitted[name] = dataclasses.replace(member, seconds=time.monotonic() - start)
        # The network keeps checkpoints of its own.
        if not member.network:
            files.write(file, pickle.dumps(fitted[name]))
    return fitted, resumed


def _record(
    fitting: Fitting,
    fitted: Mapping[str, Member],
    blend: training.Blend,
    resumed: int,
    warnings: list[str],
) -> training.Training:
    objective = fitting.task.head.objective()
    curves = {
        f"{name}/{objective.measure}": [(done, objective.shown(loss)) for done, loss in each.curve]
        for name, each in fitted.items()
        if each.curve
    }
    rounds = max(points[-1][0] for points in curves.values())
    with contextlib.closing(SummaryWriter(fitting.run_dir, curves)) as writer:
        return training.Training(
            devices=str(fitting.devices) if _NETWORK in fitted else "CPU",
            first_step=resumed,
            last_step=rounds,
            planned_steps=rounds,
            exported_step=rounds,
            curves=writer.curves,
            warnings=tuple(warnings),
            blend=blend,
        )


def _opposed_constraints(data: TrainingRows, task: TableTask) -> Iterator[str]:
    """A constraint that was meant for the other class would only flatten its feature."""
    positive = task.dataset.positive
    about = f"the share of {quote(positive)}" if positive else "the label"
    for place in np.flatnonzero(data.monotone):
        ranks, labels = data.rows.features[RANKS][:, place], data.rows.labels
        terms = data.monotone[place] * (ranks - ranks.mean()) * (labels - labels.mean())
        if _z_score(terms, 0 * terms) > _CLEARLY:
            slot = data.encoding.slots[place]
            way, other = ("increasing", "falls") if slot.monotone > 0 else ("decreasing", "rises")
            yield (
                f"features.{slot.feature}.monotone is {way}, but {about} {other} with it in the "
                "training data. Check the direction."
            )


def _ignored(task: TableTask, fitted: Mapping[str, Member]) -> list[str]:
    given = {
        "model": task.model.model_fields_set & _NETWORK_SETTINGS,
        "train": task.train.model_fields_set - _ALWAYS_READ,
    }
    keys = [
        f"{section}.{key}"
        for section, keys in given.items()
        for key in sorted(keys & _NEVER_READ if _NETWORK in fitted else keys)
    ]
    return [f"The model {task.model.name} ignores {some(keys, 20, str)}."] if keys else []


@dataclasses.dataclass(frozen=True)
class ColumnSelection:
    """Some of the slots of an encoding, in their order."""

    of: Encoding
    slots: tuple[int, ...]

    @property
    def encoding(self) -> Encoding:
        return Encoding(slots=tuple(self.of.slots[slot] for slot in self.slots))

    def features(self, features: Any, take: Any = np.take) -> dict[str, Any]:
        """For tensors, `take` is `tf.gather`."""
        slots = np.array(self.slots, np.int32)
        moves = np.array(self.encoding.first_ids) - np.array(self.of.first_ids)[slots]
        numbers = slots[slots < self.of.numbers]
        floats = {name: take(features[name], numbers, axis=1) for name in FLOATS}
        return {**floats, IDS: take(features[IDS], slots, axis=1) + moves.astype(np.int32)}

    def describe(self) -> str:
        names = [slot.name for place, slot in enumerate(self.of.slots) if place not in self.slots]
        return (
            f"The model leaves out {len(names):,} of {len(self.of.slots):,} features, since "
            f"held-out rows score as well without them: {some(names)}."
        )

    def training_rows(self, data: TrainingRows) -> TrainingRows:
        rows = dataclasses.replace(data.rows, features=self.features(data.rows.features))
        return dataclasses.replace(data, rows=rows, encoding=self.encoding)


def screen(data: TrainingRows) -> ColumnSelection | None:
    """Selects the useful columns of a wide table. None if all columns should stay.

    Noise columns cost every member time and accuracy. A quick booster is fitted repeatedly, each
    time without the half of the columns with the least gain.
    """
    slots = np.arange(len(data.encoding.slots))
    if len(slots) < _WIDE or data.objective.outputs > _MOST_CLASSES:
        return None
    rows = data.rows.take(data.sample(np.arange(len(data.rows)), _MOST_ROWS))
    # A single fold, so that the rows that score a selection have no part in choosing it.
    sample = dataclasses.replace(data, rows=rows, single_fold=True)
    tried: list[tuple[ColumnSelection, Floats]] = []
    while len(slots) >= _FEWEST:
        selection = ColumnSelection(data.encoding, tuple(slots.tolist()))
        narrow = selection.training_rows(sample)
        boosted = boost(TreeColumns(narrow), _QUICK, (), lambda share, loss: None)
        tried.append((selection, narrow.losses(boosted.held_out)))
        slots = np.sort(slots[np.argsort(-boosted.gains, kind="stable")[: len(slots) // 2]])
    is_costly = len(data.rows) * len(data.encoding.slots) > _COSTLY_CELLS
    return _best_selection(tried, is_costly)


def _best_selection(
    tried: list[tuple[ColumnSelection, Floats]], is_costly: bool
) -> ColumnSelection | None:
    """The smallest selection that scores as well as the best.

    A small table needs it to be clearly better than all columns: its held-out rows are too few to
    reveal the loss of a weak column, which another member might have used.
    """
    whole, best = tried[0][1], min((losses for _, losses in tried), key=np.mean)
    for selection, losses in reversed(tried[1:]):
        if _z_score(best, losses) <= 1 and _z_score(losses, whole) >= (0 if is_costly else 2):
            return selection
    return None


def _z_score(losses: Floats, others: Floats) -> float:
    """How much lower the losses are than the others, in standard errors."""
    saved = others - losses
    return float(saved.mean() / (saved.std() or 1) * np.sqrt(len(saved)))
