"""The `trees` and `auto` learners: cross-validated members, weighted by their out-of-fold loss."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from threadpoolctl import threadpool_limits

from tidegate.modules.estimator.summaries import SummaryWriter
from tidegate.modules.features.terms import TERMS
from tidegate.modules.fitting import Fitted, Fitting, HeldOut, Predictor
from tidegate.modules.learners import candidates, members, stacking
from tidegate.modules.learners.folds import TrainingRows
from tidegate.modules.learners.members import Material, Member
from tidegate.modules.learners.screening import ColumnSelection, screen, z_score
from tidegate.modules.learners.task import TableTask, load_rows
from tidegate.modules.learners.text import without_terms
from tidegate.modules.learners.trees import TreeColumns
from tidegate.modules.learners.weights import choose_temperature, choose_weights
from tidegate.modules.task import Features
from tidegate.records import training
from tidegate.records.encoding import RANKS
from tidegate.targets.answers import Floats
from tidegate.targets.graph import to_logits
from tidegate.wording import quote

_TEXT = "text"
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
        data, _ = load_rows(fitting.task, holds_out=False)
        needed = candidates.with_starts(self.members, self.shares)
        fitters = {n: each.refit for n, each in self.members.items() if n in needed and each.refit}
        with threadpool_limits(1, "blas"):
            _, data, text, first = _prepared(data, self.selection, fitting.task, self.text)
            material = Material(fitting, TreeColumns(data, self.material.columns.interactions))
            others, _ = candidates.fit_each(material, fitters)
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
        if selection := screen(data):
            warnings.append(selection.describe())
        plain, data, text, first = _prepared(data, selection, task)
        material, fitters = candidates.proposed(fitting, data)
        warnings += candidates.ignored_settings(task, fitters)
        others, resumed = candidates.fit_promising(material, fitters, list(first.values()))
        fitted = first | others
    warnings += (warning for member in fitted.values() for warning in member.warnings)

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


class _Prepared(NamedTuple):
    plain: TrainingRows
    """The selected columns."""
    data: TrainingRows
    """Those, and the text model's scores."""
    text: stacking.TextColumns | None
    members: dict[str, Member]
    """The text model, which is a member too."""


def _prepared(
    loaded: TrainingRows,
    selection: ColumnSelection | None,
    task: TableTask,
    measured: stacking.TextColumns | None = None,
) -> _Prepared:
    plain = selection.training_rows(loaded) if selection else loaded
    if (terms := loaded.rows.features.get(TERMS)) is None:
        return _Prepared(plain, plain, None, {})
    start, objective = time.monotonic(), plain.objective
    rows = dataclasses.replace(plain.rows, features={**plain.rows.features, TERMS: terms})
    settings = measured.settings if measured else None
    data, text, held_out = stacking.for_folds(plain.with_rows(rows), task.output_names, settings)

    def logits(features: Features, session: tf.compat.v1.Session) -> tf.Tensor:
        return to_logits(objective, features[stacking.SCORES])

    member = Member(held_out, network=logits, seconds=time.monotonic() - start)
    return _Prepared(plain, data, text, {_TEXT: member})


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
            devices=str(fitting.devices) if candidates.NETWORK in fitted else "CPU",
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
