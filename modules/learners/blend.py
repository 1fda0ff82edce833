"""The `trees` and `auto` learners: cross-validated members, weighted by their out-of-fold loss."""

import contextlib
import dataclasses
import functools
import os
import pickle
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from threadpoolctl import threadpool_limits

from tidegate import files
from tidegate.config import Model
from tidegate.modules.estimator.summaries import SummaryWriter
from tidegate.modules.features.terms import TERMS
from tidegate.modules.fitting import Fitted, Fitting, HeldOut, Predictor
from tidegate.modules.learners import kernel, members, recipes, stacking
from tidegate.modules.learners.folds import TrainingRows
from tidegate.modules.learners.interactions import Interactions
from tidegate.modules.learners.members import FitMember, Material, Member, Ratios
from tidegate.modules.learners.screening import ColumnSelection, screen, strengths, z_score
from tidegate.modules.learners.task import TableTask, load_rows
from tidegate.modules.learners.text import without_terms
from tidegate.modules.learners.trees import TreeColumns
from tidegate.modules.learners.weights import choose_temperature, choose_weights
from tidegate.modules.task import Features
from tidegate.records import training
from tidegate.records.encoding import RANKS
from tidegate.targets.answers import Floats
from tidegate.targets.graph import to_logits
from tidegate.wording import quote, some

_TREES_ALONE, _LINEAR, _KERNEL, _NETWORK, _TEXT = "trees", "linear", "kernel", "network", "text"
_LINEAR_OF_RATIOS = "linear of ratios"
_STEPS_A_MEMBER = 100
_ALWAYS_READ = {"class_weights", "threshold", "seed", "refit", "loss"}
_NEVER_READ = {"warm_start", "monitor", "export_latest", "batch_norm"}
_NETWORK_SETTINGS = {"hidden_units", "dropout", "batch_norm"}

_ROWS_FOR_A_RACE, _ROWS_IN_A_RACE = 20_000, 15_000
# The share of the loss that a member must save in a race.
_GAIN_IN_A_RACE = 0.002
# In standard errors.
_CLEARLY = 4


@dataclasses.dataclass(frozen=True)
class _Blend:
    material: Material
    selection: ColumnSelection | None
    text: stacking.TextColumns | None
    members: Mapping[str, Member]
    shares: Mapping[str, float]
    """Of the members that count."""
    temperature: float

    def selected(self, features: Features) -> Features:
        return self.selection.features(features, tf.gather) if self.selection else features

    def logits(self, features: Features, session: tf.compat.v1.Session) -> tf.Tensor:
        weighted = [(self.members[name], share) for name, share in self.shares.items()]
        with tf.name_scope("blend"):
            read = self.selected(features)
            read = self.text.tensors({**features, **read}) if self.text else read
            return members.blended_logits(self.material, weighted, read, session) / self.temperature

    def refit(self, fitting: Fitting) -> Predictor:
        """Fits each member that counts once on all rows. Nothing is chosen again."""
        assert isinstance(fitting.task, TableTask)
        data, _ = load_rows(fitting.task)
        terms = data.rows.features.get(TERMS)
        data = self.selection.training_rows(data) if self.selection else data
        data = data.whole()
        needed = _with_starts(self.members, self.shares)
        fitters = {n: each.refit for n, each in self.members.items() if n in needed and each.refit}
        with threadpool_limits(1, "blas"):
            text, first = None, {}
            if self.text:
                data, text, first[_TEXT] = _with_text(data, terms, fitting.task, self.text)
            material = Material(fitting, TreeColumns(data, self.material.columns.interactions))
            others, _ = _fit_each(material, fitters)
        again = dataclasses.replace(self, material=material, text=text, members=first | others)
        return Predictor(again.logits)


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
        plain, text, first = data, None, {}
        if terms is not None:
            data, text, first[_TEXT] = _with_text(data, terms, task)
        material, fitters = _candidates(fitting, data)
        warnings += _ignored(task, fitters)
        if task.model.effort == "normal" and len(data.rows) > _ROWS_FOR_A_RACE:
            # Deep trees gain most from the rows that a race lacks, so they do not take part.
            if data.is_large and (deep := fitters.pop(recipes.DEEP.name, None)):
                first |= _fit_each(material, {recipes.DEEP.name: deep})[0]
            fitters = _race(material, fitters, list(first.values()))
        others, resumed = _fit_each(material, fitters)
        fitted = first | others

    weights = dict(zip(fitted, choose_weights(data, list(fitted.values())), strict=True))
    shares = {name: weight for name, weight in weights.items() if weight}
    scores = np.sum([share * fitted[name].held_out for name, share in shares.items()], axis=0)
    temperature = choose_temperature(data, scores)
    scores /= temperature
    blend = _Blend(material, selection, text, fitted, shares, temperature)
    labels = data.rows.labels[data.held_out]
    measured = task.head.measure(data.objective.predictions(scores), labels)

    def shown(scores: Floats) -> float:
        return data.objective.shown(data.loss(scores))

    summary = training.Blend(
        members=tuple(
            training.Member(name=n, loss=shown(m.held_out), weight=weights[n], seconds=m.seconds)
            for n, m in fitted.items()
        ),
        loss=shown(scores),
        measure=data.objective.measure,
        held_out=data.describe(),
        temperature=temperature,
    )
    rows = without_terms(plain.rows).take(data.held_out)
    held_out = HeldOut(scores[:, 0], rows, plain.encoding, blend.selected)
    return Fitted(
        Predictor(blend.logits, measured.ranking, held_out=held_out),
        {**measured.values, "loss": data.loss(scores)},
        _record(fitting, fitted, summary, resumed, warnings),
        refit=blend.refit,
    )


def _with_text(
    data: TrainingRows, terms: Any, task: TableTask, measured: stacking.TextColumns | None = None
) -> tuple[TrainingRows, stacking.TextColumns, Member]:
    """Adds the text model's scores as columns for the other members, and makes it a member."""
    start, objective = time.monotonic(), data.objective
    rows = dataclasses.replace(data.rows, features={**data.rows.features, TERMS: terms})
    settings = measured.settings if measured else None
    data, text, held_out = stacking.for_folds(data.with_rows(rows), task.output_names, settings)

    def logits(features: Features, session: tf.compat.v1.Session) -> tf.Tensor:
        return to_logits(objective, features[stacking.SCORES])

    return data, text, Member(held_out, network=logits, seconds=time.monotonic() - start)


def _candidates(fitting: Fitting, data: TrainingRows) -> tuple[Material, dict[str, FitMember]]:
    model = fitting.task.model
    is_mixed, has_own = model.name != _TREES_ALONE, bool(model.trees.model_fields_set)
    kinds = [recipes.own_recipe(model.trees)] if has_own else []
    kinds += recipes.portfolio(data, model.effort) if is_mixed or not has_own else []

    def trees(recipe: recipes.Recipe) -> FitMember:
        return functools.partial(members.trees_member, recipe=recipe)

    def of_ratios(fit: FitMember) -> FitMember:
        return functools.partial(members.of_ratios, fit=fit)

    fitters: dict[str, FitMember] = {_LINEAR: members.linear_member} if is_mixed else {}
    fitters |= {recipe.name: trees(recipe) for recipe in kinds}
    if Ratios.suit(data) and (is_mixed or not has_own):
        fitters |= {_LINEAR_OF_RATIOS: of_ratios(members.linear_member)} if is_mixed else {}
        fitters[recipes.OF_RATIOS.name] = of_ratios(trees(recipes.OF_RATIOS))
    if is_mixed and model.effort != "quick":
        fitters |= {_KERNEL: members.kernel_member} if kernel.suits(data) else {}
        # The network cannot keep a feature monotone.
        fitters |= {} if data.monotone.any() else {_NETWORK: members.network_member}
    has_interactions = any(recipe.interactions for recipe in kinds)
    interactions = Interactions(data, strengths(data)) if has_interactions else None
    return Material(fitting, TreeColumns(data, interactions)), fitters


def _race(
    material: Material, fitters: dict[str, FitMember], fitted: Sequence[Member]
) -> dict[str, FitMember]:
    """The candidates that add to each other and to the `fitted`, from a sample of one fold."""
    fitting, sample = material.fitting, material.data.trial(_ROWS_IN_A_RACE)
    kept = _asked_for(fitting.task.model)
    kept |= set() if Ratios.suit(sample) else {_LINEAR_OF_RATIOS, recipes.OF_RATIOS.name}
    kept |= set() if kernel.suits(sample) else {_KERNEL}
    if not (racers := {name: fit for name, fit in fitters.items() if name not in kept}):
        return fitters
    trial = dataclasses.replace(fitting, folder=os.path.join(fitting.folder, "race"))
    columns = TreeColumns(sample, material.columns.interactions)
    raced, _ = _fit_each(Material(trial, columns), racers)
    others = (Member(each.held_out[: len(sample.held_out)]) for each in fitted)
    weights = choose_weights(sample, [*raced.values(), *others], _GAIN_IN_A_RACE)
    kept |= _with_starts(raced, [n for n, weight in zip(raced, weights, strict=False) if weight])
    return {name: fit for name, fit in fitters.items() if name in kept}


def _with_starts(fitted: Mapping[str, Member], names: Collection[str]) -> set[str]:
    """These members, and the linear ones that they start from."""
    started = (fitted[name] for name in names if fitted[name].linear)
    return {*names, *(_LINEAR_OF_RATIOS if each.is_of_ratios else _LINEAR for each in started)}


def _asked_for(model: Model) -> set[str]:
    """The members that the user gave settings of, which need not race."""
    own = {recipes.own_recipe(model.trees).name}
    return own | ({_NETWORK} if model.model_fields_set & _NETWORK_SETTINGS else set())


def _fit_each(
    material: Material, fitters: Mapping[str, FitMember]
) -> tuple[dict[str, Member], int]:
    """The members, and how many of them an earlier run had fitted."""

    def progress(index: int, share: float, loss: float) -> None:
        step = round((index + share) * _STEPS_A_MEMBER)
        training.report_progress(step, len(fitters) * _STEPS_A_MEMBER, loss)

    fitted: dict[str, Member] = {}
    resumed = 0
    for index, (name, fit_member) in enumerate(fitters.items()):
        file = os.path.join(material.fitting.folder, "members", name)
        if files.is_file(file):
            fitted[name], resumed = pickle.loads(files.read(file)), resumed + 1
        else:
            start = time.monotonic()
            member = fit_member(material, functools.partial(progress, index))
            fitted[name] = dataclasses.replace(member, seconds=time.monotonic() - start)
            # The network keeps checkpoints of its own.
            if not member.network:
                files.write(file, pickle.dumps(fitted[name]))
        material.note(fitted[name])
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
    rounds = max((points[-1][0] for points in curves.values()), default=0)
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
        if z_score(terms, 0 * terms) > _CLEARLY:
            slot = data.encoding.slots[place]
            way, other = ("increasing", "falls") if slot.monotone > 0 else ("decreasing", "rises")
            yield (
                f"features.{slot.feature}.monotone is {way}, but {about} {other} with it in the "
                "training data. Check the direction."
            )


def _ignored(task: TableTask, fitted: Mapping[str, FitMember]) -> list[str]:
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
