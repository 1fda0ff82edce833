"""Hyperparameter search with Optuna. It knows nothing of how a model is fitted.

Trials run one after another, and a search resumes where an earlier one stopped.
"""

import functools
import itertools
import json
import logging
import math
import os
import time
from collections.abc import Callable, Mapping
from typing import Any

import optuna
import pydantic
from optuna import distributions, samplers
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from tidegate import files
from tidegate.config import Model, Train
from tidegate.config.tune import Range, Tune, applied
from tidegate.errors import InputError
from tidegate.records.base import DamagedError
from tidegate.records.training import Trial, Tuning
from tidegate.wording import count

Validate = Callable[[dict[str, Any], str], Mapping[str, float]]
"""Fits a model of these sections, with a folder to resume from, and gives its held-out metrics."""

_log = logging.getLogger(__name__)

Settings = dict[str, Any]

_MOST_RANDOM_TRIALS = 5
_DRAWS = 1000


def search(tune: Tune, sections: Mapping[str, Any], validate: Validate, folder: str) -> Tuning:
    """`folder` keeps the trials, and must belong to this data, code, space and config alone."""
    space, seed = Space(tune, sections), sections["train"].get("seed", 0)
    tuning = Tuning(metric=tune.metric, trials=_earlier_trials(folder)[: tune.trials])
    while len(tuning.trials) < tune.trials:
        if (settings := space.propose(tuning, seed)) is None:
            break
        scratch = os.path.join(folder, f"trial-{len(tuning.trials) + 1}")
        trial = _run_trial(settings, sections, tune.metric, validate, scratch)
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


def _run_trial(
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


class Space:
    def __init__(self, tune: Tune, sections: Mapping[str, Any]) -> None:
        """`sections` are the config's `model` and `train`."""
        self._sections = sections
        self._choices: dict[str, list[Any]] = {}
        self._distributions: dict[str, distributions.BaseDistribution] = {}
        for key, values in tune.space.items():
            if isinstance(values, Range):
                self._distributions[key] = self._of_range(key, values)
            else:
                # Optuna takes only scalars for choices, so it is given their positions.
                choices = self._choices[key] = [self._typed(key, value) for value in values]
                positions = list(range(len(choices)))
                self._distributions[key] = distributions.CategoricalDistribution(positions)

    def propose(self, tuning: Tuning, seed: int) -> Settings | None:
        """Settings that have not been tried, if any can be found.

        They follow from the seed and the trials so far, so a resumed search takes the same course.
        """
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        own_seed = (seed * 7919 + len(tuning.trials)) % 2**32
        sampler = samplers.TPESampler(seed=own_seed, n_startup_trials=_MOST_RANDOM_TRIALS)
        direction = StudyDirection.MINIMIZE if tuning.less_is_better else StudyDirection.MAXIMIZE
        tpe_study = optuna.create_study(direction=direction, sampler=sampler)
        tpe_study.add_trials(map(self._for_optuna, tuning.trials))
        random_study = optuna.create_study(sampler=samplers.RandomSampler(seed=own_seed))
        tried = {json.dumps(trial.settings) for trial in tuning.trials}
        for study in (tpe_study, *itertools.repeat(random_study, _DRAWS)):
            drawn = study.ask(self._distributions).params
            settings = {key: self._value(key, drawn[key]) for key in self._distributions}
            if json.dumps(settings) not in tried:
                return settings
        return None

    def _of_range(self, key: str, values: Range) -> distributions.BaseDistribution:
        low, high = self._typed(key, values.low), self._typed(key, values.high)
        if isinstance(low, int):
            return distributions.IntDistribution(low, high, log=values.log)
        return distributions.FloatDistribution(low, high, log=values.log)

    def _typed(self, key: str, value: Any) -> Any:
        """The value as the config understands it: a file's scalars are all text."""
        if value is None:
            return None
        typed = validated(applied(self._sections, {key: value}))
        return functools.reduce(lambda section, step: section[step], key.split("."), typed)

    def _value(self, key: str, drawn: Any) -> Any:
        if key in self._choices:
            return self._choices[key][drawn]
        if isinstance(within := self._distributions[key], distributions.FloatDistribution):
            # Rounded before the trial, so that what is pasted into a config is what was tried.
            return min(max(float(f"{drawn:.3g}"), within.low), within.high)
        return drawn

    def _for_optuna(self, trial: Trial) -> FrozenTrial:
        drawn = {
            key: self._choices[key].index(value) if key in self._choices else value
            for key, value in trial.settings.items()
        }
        # The sampler steers away from a pruned trial, and would learn nothing from a failed one.
        state = TrialState.PRUNED if trial.score is None else TrialState.COMPLETE
        return optuna.trial.create_trial(
            state=state, value=trial.score, params=drawn, distributions=self._distributions
        )


def validated(sections: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "model": Model.model_validate(sections["model"]).as_dict(),
        "train": Train.model_validate(sections["train"]).as_dict(),
    }
