"""Each component's parameters, made from the job. A step runs again when they change.

Imports that load Beam or TensorFlow are inside the functions, since every command reads steps.py.
"""

import json
from typing import Any

from tidegate import defaults, hashing
from tidegate.evaluation.monitor import Standards
from tidegate.pipeline.job import Job
from tidegate.pipeline.root import digests, versions
from tidegate.pipeline.root.history import recent_rows
from tidegate.records.backtest import Backtest
from tidegate.records.monitoring import Reference
from tidegate.releases.release import ReleaseRequest

Parameters = dict[str, Any]

# Beside the label, the keys of `data` that say what a model is asked.
_ASKED = ("task", "split_by", "horizon", "forecast")


def baseline(job: Job) -> Parameters:
    return {"serving": job.root.serving.folder, "version": job.baseline or 0}


def history(job: Job) -> Parameters:
    from tidegate.dataset.history.settings import HistorySettings

    served = job.root.serving.manifest(job.baseline)
    if job.input:
        after = served.forecast.after if served and served.forecast else None
        time = served.time if served else None
        made = HistorySettings.for_input(job.readable, job.readable_input, "monitor", after, time)
    else:
        trained = defaults.parsed(served.config) if served else None
        made = HistorySettings.for_training(job.readable, trained)
    return {"settings": made.as_json()}


def example_gen(job: Job) -> Parameters:
    from tidegate.dataset.writing import ExampleSettings

    return {"source": ExampleSettings.of(job.readable, job.added_columns).as_json()}


def data_check(job: Job) -> Parameters:
    from tidegate.checks.review import Rules

    rules = Rules(
        schema_path=job.root.schema,
        drift=job.config.checked_drift,
        accept=job.flags.accept_data_changes,
        accepted_columns=job.flags.accept,
        held_out_by_design=bool(job.config.data.split_by) or not job.config.data.eval,
        has_own_eval=bool(job.config.data.eval),
        history=job.root.data_history,
        data_digest=job.data_digest,
    )
    decision = job.config.decision
    return {"settings": rules.model_dump_json(), "decision": decision.as_json() if decision else ""}


def transform(job: Job) -> Parameters:
    from tidegate.modules.transform import Settings

    return {"settings": Settings.of(job.config).model_dump_json(exclude_none=True)}


def tuner(job: Job) -> Parameters:
    from tidegate.components.tuner import Tuner

    config = job.config
    assert config.tune
    return {
        "tune": config.tune.as_json(),
        "settings": json.dumps(
            {"model": config.model.as_dict(), "train": config.for_fitting.as_dict()}
        ),
        "digest": _training_digest(job, Tuner.__module__),
    }


def trainer(job: Job) -> Parameters:
    from tfx.proto.trainer_pb2 import EvalArgs

    from tidegate.modules.trainer import run_fn, settings

    digest = _training_digest(job, run_fn.__module__)
    return {
        "run_fn": f"{run_fn.__module__}.{run_fn.__name__}",
        "eval_args": EvalArgs(splits=["validation"]),
        "custom_config": {
            **settings(job.config, _earlier_periods(job).kept_back),
            "digest": digest,
        },
    }


def decider(job: Job) -> Parameters:
    assert job.config.decision
    return {"settings": job.config.decision.as_json()}


def evaluator(job: Job) -> Parameters:
    from tidegate.evaluation.gate.evaluating import GateRequest

    served = job.root.serving.manifest(job.root.serving.current())
    then, now = (served.config if served else None) or {}, job.config.without_secrets()
    made_from = {each.model_files for each in (served and served.origin, job.origin) if each}
    same_recipe = _recipe(then) == _recipe(now) and len(made_from) < 2
    same_features = then.get("features") == now.get("features")
    earlier = _earlier_periods(job)
    if _is_another_job(job, then, is_routine=same_recipe and same_features):
        earlier = earlier.only(lambda period: period.kept_back)
    request = GateRequest(
        skip_comparison=job.flags.skip_comparison,
        accept=job.flags.accept_data_changes or bool(job.flags.accept),
        earlier=earlier,
        data_digest=job.data_digest,
        same_recipe=same_recipe,
        same_features=same_features,
        warm_start=job.config.train.warm_start,
    )
    return {"gate": job.config.gate.as_json(), "request": request.model_dump_json()}


def _is_another_job(job: Job, served: dict[str, Any], is_routine: bool) -> bool:
    """Whether earlier periods say nothing of the model to come, so that the backtest is made anew.

    The label may have new units, or a person may have let in a weaker model, as by dropping a leak.
    """
    flags, data = job.flags, job.config.data
    if flags.accept_data_changes or data.label in flags.accept:
        return True
    if flags.skip_comparison and not is_routine:
        return True
    trained = defaults.parsed(served) if served else None
    return bool(trained and any(getattr(trained.data, k) != getattr(data, k) for k in _ASKED))


def _earlier_periods(job: Job) -> Backtest:
    return Backtest.carried(job.root.data_history).before(
        job.config.data.label or "", job.data_digest
    )


def _recipe(config: dict[str, Any]) -> list[Any]:
    model, train, tune = (config.get(name) or {} for name in ("model", "train", "tune"))
    return [model, train | {"seed": None}, tune]


def pusher(job: Job) -> Parameters:
    request = ReleaseRequest(
        serving=job.root.serving.folder,
        push=job.flags.push,
        skip_comparison=job.flags.skip_comparison,
        run=job.run,
        data_digest=job.data_digest,
        config=job.config.without_secrets(),
        origin=job.origin,
        schema_path=job.root.schema,
        data_history=job.root.data_history,
        refusals=job.refusals,
    )
    return {"request": request.model_dump_json()}


def input_gen(job: Job) -> Parameters:
    from tidegate.dataset.new_data import InputSettings

    return {"settings": InputSettings.of(job.readable, job.readable_input).as_json()}


def monitor(job: Job) -> Parameters:
    root, released = job.root, versions.evaluation_of_older_release(job.root, job.baseline)
    standards = Standards(
        gate=job.config.gate,
        drift=job.config.checked_drift,
        history=root.data_history,
        earlier_rows=recent_rows(root.history.entries(), job.data_digest),
        older_release=Reference.of(released) if released else None,
    )
    return {"standards": standards.as_json()}


def _training_digest(job: Job, module: str) -> str:
    """A step resumes an interrupted run's work only if this digest is the same."""
    return hashing.of_text(digests.of_code(module), job.model_files_digest)
