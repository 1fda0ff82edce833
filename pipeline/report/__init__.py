"""One self-contained HTML page for a run, however far it got: no script, and no request."""

import functools
import os
from collections.abc import Iterator
from typing import TypeVar

import jinja2

from tidegate.config import Config
from tidegate.pipeline.report import advice, backtest, charts, forecasts, formats, tables
from tidegate.pipeline.report.explanations import Explained
from tidegate.pipeline.result import Outputs, Result
from tidegate.records.backtest import Backtest
from tidegate.records.base import Record
from tidegate.records.dataset import SPLITS, Dataset
from tidegate.records.evaluation import Evaluation
from tidegate.records.findings import Findings
from tidegate.records.manifest import COVERAGE, Manifest
from tidegate.records.metrics import FIGURES, METRICS
from tidegate.records.training import Refit, Review, Training, Tuning
from tidegate.targets import target_of
from tidegate.version import VERSION

R = TypeVar("R", bound=Record)


def render(result: Result, outputs: Outputs, config: Config, data_digest: str | None) -> str:
    evaluation = _find(Evaluation, outputs.evaluation)
    training = _find(Training, outputs.model_run)
    tuning = _find(Tuning, outputs.tuning)
    dataset = _find(Dataset, outputs.examples)
    served = _find(Manifest, outputs.baseline)
    model = _find(Manifest, outputs.model and f"{outputs.model}/Format-Serving")
    lineage = _lineage(result, data_digest, served, model)
    periods = backtest.dated_periods(_find(Backtest, outputs.evaluation))
    loss = "log_loss" if dataset and target_of(dataset).has_classes else "rmse"
    label = config.data.label or (dataset.label if dataset else None)
    loss_title = f"{METRICS[loss].title} {formats.unit(loss, label)}"
    findings, explained = _find(Findings, outputs.anomalies), Explained.find(outputs.evaluation)
    changed = advice.changed_settings(config.without_secrets(), served.config if served else None)
    page = environment().get_template("page.html")
    return page.render(
        result=result,
        config=config,
        dataset=dataset,
        target=dataset and target_of(dataset),
        findings=findings,
        label=label,
        advice=advice.after_run(result, advice.Evidence(evaluation, findings, explained, changed)),
        tuning=tuning,
        trials_chart=tuning and charts.trials(tuning),
        training=training,
        review=_find(Review, outputs.model_run),
        refit=_find(Refit, outputs.model),
        evaluation=evaluation,
        periods=periods,
        loss=loss,
        backtest_charts=list(backtest.over_dates(periods, loss_title)) if len(periods) > 1 else [],
        explained=explained,
        warnings=_warnings(result, evaluation, config),
        training_charts=charts.training(training, config.gate.metric) if training else [],
        roc=charts.roc(evaluation) if evaluation else None,
        calibration=charts.calibration(evaluation) if evaluation else None,
        precision_recall=charts.precision_recall(evaluation) if evaluation else None,
        charts=charts,
        forecasts=forecasts,
        model=model,
        served=served,
        artifacts=[(name.replace("_", " ").capitalize(), path) for name, path in outputs if path],
        lineage=[(name, value) for name, value in lineage if value],
    )


@functools.cache
def environment() -> jinja2.Environment:
    """Escapes every value, so that users' text stays text."""
    made = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        # With lstrip_blocks too, nothing would part two sentences that are each in a block.
        trim_blocks=True,
    )
    made.filters |= formats.FILTERS
    made.globals |= {"tables": tables, "SPLITS": SPLITS, "COVERAGE": COVERAGE}
    made.globals |= {"METRICS": METRICS, "FIGURES": FIGURES}
    return made


def load() -> None:
    """Imports Matplotlib and compiles the templates, ahead of `render`."""
    import matplotlib.backends.backend_svg
    import matplotlib.style  # noqa: F401

    for name in environment().list_templates(["html"]):
        if not name.startswith("monitor"):
            environment().get_template(name)


def _find(record: type[R], folder: str | None) -> R | None:
    return record.find(folder) if folder else None


def _warnings(result: Result, evaluation: Evaluation | None, config: Config) -> list[str]:
    """The gate's own first, and without the data's folder, which the config below gives."""
    about_verdict = evaluation.warnings if evaluation else ()
    ordered = sorted(result.warnings, key=lambda warning: warning not in about_verdict)
    folder = os.path.dirname(config.data.sources[0]) + "/"
    return [warning.removeprefix(folder) for warning in ordered]


def _lineage(
    result: Result,
    data_digest: str | None,
    served: Manifest | None,
    model: Manifest | None,
) -> Iterator[tuple[str, object]]:
    yield "tidegate", VERSION
    yield "Data digest", data_digest
    yield "Pretrained weights", model and model.weights_digest
    yield "Their revisions", model and ", ".join(model.weights)
    if served:
        yield "Served model's run", served.run
        yield "Served model's data digest", served.data_digest
        yield "Served model's model digest", served.model_digest
        yield "It restores version", served.restores
    yield "In service", result.export
    yield "Log", result.log
