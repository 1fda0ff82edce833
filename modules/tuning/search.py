"""Runs the trials one after another, and goes on where an earlier search stopped."""

import logging
import math
import os
import time
from collections.abc import Callable, Mapping
from typing import Any

import pydantic

from tidegate import files
from tidegate.config.tune import Tune, applied
from tidegate.errors import InputError
from tidegate.modules.tuning.space import Settings, Space, validated
from tidegate.records.base import DamagedError
from tidegate.records.tuning import Trial, Tuning
from tidegate.wording import count

Validate = Callable[[dict[str, Any], str], Mapping[str, float]]
"""Fits a model of these sections, with a folder to resume from, and gives its held-out metrics."""

_log = logging.getLogger(__name__)


def search(tune: Tune, sections: Mapping[str, Any], validate: Validate, folder: str) -> Tuning:
    """`folder` keeps the trials, and must belong to this data, code, space and config alone."""
    space, seed = Space(tune, sections), sections["train"].get("seed", 0)
    tuning = Tuning(metric=tune.metric, trials=_earlier_trials(folder)[: tune.trials])
    while len(tuning.trials) < tune.trials:
        if (settings := space.propose(tuning, seed)) is None:
            break
        scratch = os.path.join(folder, f"trial-{len(tuning.trials) + 1}")
        trial = _try(settings, sections, tune.metric, validate, scratch)
        tuning = tuning.model_copy(update={"trials": (*tuning.trials, trial)})
        tuning.save(folder)
        files.remove(scratch)
        _log.info("Trial %d of %d: %s", len(tuning.trials), tune.trials, trial)
    return tuning.model_copy(update={"warnings": _warnings(tuning)})


def _earlier_trials(folder: str) -> tuple[Trial, ...]:
    try:
        return earlier.trials if (earlier := Tuning.find(folder)) else ()
    except DamagedError:  # They can all be made again.
        return ()


def _try(
    settings: Settings, sections: Mapping[str, Any], metric: str, validate: Validate, folder: str
) -> Trial:
    start, score, problem = time.monotonic(), None, None
    try:
        combined = validated(applied(sections, settings))
    except pydantic.ValidationError as invalid:  # Each value is valid, but not with the others.
        return Trial(settings=settings, problem=invalid.errors()[0]["msg"])
    try:
        metrics = validate(combined, folder)
    except InputError as error:
        problem = str(error)
    else:
        if metric not in metrics:
            raise InputError(_undefined(metric, metrics))
        if not math.isfinite(score := metrics[metric]):
            score, problem = None, f"Its {metric} is not a number."
    seconds = round(time.monotonic() - start, 2)
    return Trial(settings=settings, score=score, seconds=seconds, problem=problem)


def _undefined(metric: str, metrics: Mapping[str, float]) -> str:
    if not metrics:
        return "tune: the validation split is empty. Give more rows, or remove `tune`."
    return (
        f"tune.metric: the validation rows do not define {metric}. "
        f"Choose one of {', '.join(sorted(metrics))}."
    )


def _warnings(tuning: Tuning) -> tuple[str, ...]:
    problems = [trial.problem for trial in tuning.trials if trial.problem]
    if len(problems) == len(tuning.trials):
        raise InputError(f"tune: every trial failed. The first: {problems[0]}")
    scores = [trial.score for trial in tuning.trials if trial.score is not None]
    warnings = []
    if problems:
        warnings.append(f"tune: {count(len(problems), 'trial')} failed. The first: {problems[0]}")
    if len(scores) > 1 and len(set(scores)) == 1:
        warnings.append(
            "tune: every trial scored the same. The model may not use the settings in tune.space."
        )
    return tuple(warnings)
