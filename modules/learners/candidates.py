"""The members that a blend tries: which suit a table, which win its race, and their fitting."""

import dataclasses
import functools
import os
import pickle
import time
from collections.abc import Collection, Mapping, Sequence

from tidegate import files
from tidegate.modules.fitting import Fitting
from tidegate.modules.learners import kernel, members, recipes
from tidegate.modules.learners.folds import TrainingRows
from tidegate.modules.learners.interactions import Interactions
from tidegate.modules.learners.members import FitMember, Material, Member, Ratios
from tidegate.modules.learners.screening import strengths
from tidegate.modules.learners.trees import TreeColumns
from tidegate.modules.learners.weights import choose_weights
from tidegate.modules.task import Task
from tidegate.records import training
from tidegate.wording import some

_TREES_ALONE, _LINEAR, _KERNEL, NETWORK = "trees", "linear", "kernel", "network"
_LINEAR_OF_RATIOS = "linear of ratios"
_PROGRESS_STEPS = 1000
_NETWORK_SHAPE = {"hidden_units", "dropout", "batch_norm"}
_ALWAYS_READ = {"class_weights", "threshold", "seed", "refit", "loss"}
_NEVER_READ = {"model.batch_norm", "train.warm_start", "train.monitor", "train.export_latest"}
# These say where a network trains, and not that one is wanted.
_HARDWARE = {"train.device", "train.precision"}

_ROWS_FOR_A_RACE, _ROWS_IN_A_RACE = 20_000, 15_000
# The share of the loss that a member must save in a race.
_GAIN_IN_A_RACE = 0.002
# The shares of the progress bar at which a race starts and ends.
_RACE = 0.2, 0.5


def proposed(fitting: Fitting, data: TrainingRows) -> tuple[Material, dict[str, FitMember]]:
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
        fitters |= {} if data.monotone.any() else {NETWORK: members.network_member}
    has_interactions = any(recipe.interactions for recipe in kinds)
    interactions = Interactions(data, strengths(data)) if has_interactions else None
    return Material(fitting, TreeColumns(data, interactions)), fitters


def ignored_settings(task: Task, names: Collection[str]) -> list[str]:
    """A warning about the settings that none of these members reads."""
    given = _network_settings(task)
    keys = [key for key in given if key in _NEVER_READ or NETWORK not in names]
    return [f"The model {task.model.name} ignores {some(keys, 20, str)}."] if keys else []


def asked_for(task: Task) -> set[str]:
    """The members that the user gave settings of, which need not race."""
    own = {recipes.own_recipe(task.model.trees).name}
    return own | ({NETWORK} if set(_network_settings(task)) - _NEVER_READ - _HARDWARE else set())


def _network_settings(task: Task) -> list[str]:
    """Those that the user gave."""
    return [
        *(f"model.{key}" for key in sorted(task.model.model_fields_set & _NETWORK_SHAPE)),
        *(f"train.{key}" for key in sorted(task.train.model_fields_set - _ALWAYS_READ)),
    ]


def fit_promising(
    material: Material, fitters: dict[str, FitMember], fitted: Sequence[Member]
) -> tuple[dict[str, Member], int]:
    """As `fit_each`, but on a long table only for the winners of a race."""
    data = material.data
    if material.fitting.task.model.effort != "normal" or len(data.rows) <= _ROWS_FOR_A_RACE:
        return fit_each(material, fitters)
    # Deep trees gain most from the rows that a race lacks, so they do not take part.
    exempt = {n: fit for n, fit in fitters.items() if data.is_large and n == recipes.DEEP.name}
    first, resumed_first = fit_each(material, exempt, (0, _RACE[0]))
    racers = {name: fit for name, fit in fitters.items() if name not in exempt}
    winners = _race(material, racers, [*fitted, *first.values()])
    others, resumed = fit_each(material, winners, (_RACE[1], 1))
    return first | others, resumed_first + resumed


def _race(
    material: Material, fitters: dict[str, FitMember], fitted: Sequence[Member]
) -> dict[str, FitMember]:
    """The candidates that add to each other and to the `fitted`, from a sample of one fold."""
    fitting, sample = material.fitting, material.data.trial(_ROWS_IN_A_RACE)
    kept = asked_for(fitting.task)
    kept |= set() if Ratios.suit(sample) else {_LINEAR_OF_RATIOS, recipes.OF_RATIOS.name}
    kept |= set() if kernel.suits(sample) else {_KERNEL}
    if not (racers := {name: fit for name, fit in fitters.items() if name not in kept}):
        return fitters
    trial = dataclasses.replace(fitting, folder=os.path.join(fitting.folder, "race"))
    columns = TreeColumns(sample, material.columns.interactions)
    raced, _ = fit_each(Material(trial, columns), racers, _RACE)
    others = (Member(each.held_out[: len(sample.held_out)]) for each in fitted)
    weights = choose_weights(sample, [*raced.values(), *others], _GAIN_IN_A_RACE)
    kept |= with_starts(raced, [n for n, weight in zip(raced, weights, strict=False) if weight])
    if _LINEAR in kept and not material.data.is_large:
        # They may need all rows to improve on it, and they stop at once if they cannot.
        kept.add(recipes.CAUTIOUS.name)
    return {name: fit for name, fit in fitters.items() if name in kept}


def with_starts(fitted: Mapping[str, Member], names: Collection[str]) -> set[str]:
    """These members, and the linear ones that they start from."""
    started = (fitted[name] for name in names if fitted[name].linear)
    return {*names, *(_LINEAR_OF_RATIOS if each.is_of_ratios else _LINEAR for each in started)}


def fit_each(
    material: Material, fitters: Mapping[str, FitMember], span: tuple[float, float] = (0, 1)
) -> tuple[dict[str, Member], int]:
    """The members, and how many an earlier run had fitted. They fill a `span` of the progress."""

    def progress(index: int, share: float, loss: float) -> None:
        done = span[0] + (span[1] - span[0]) * (index + share) / len(fitters)
        training.report_progress(round(done * _PROGRESS_STEPS), _PROGRESS_STEPS, loss)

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
