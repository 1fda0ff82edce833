"""The pipeline.

ExampleGen → StatisticsGen → Schema → DataCheck ─ stops on bad data
     └→ Transform → (Tuner) → Trainer → (Decider) → Evaluator ─ stops on a worse model → Pusher
                                              Baseline ┘ (the served model)

With related tables or raw events, History comes first and makes the table that ExampleGen reads.
Each of the config's own `steps` follows the last step whose output it reads.
"""

import dataclasses
import json
from typing import Any

from tfx.components import Trainer
from tfx.dsl.components.base.base_node import BaseNode
from tfx.dsl.components.common.importer import Importer
from tfx.types import BaseChannel, standard_artifacts

from tidegate.components.baseline import Baseline
from tidegate.components.data_check import DataCheck
from tidegate.components.decider import Decider
from tidegate.components.evaluator import Evaluator
from tidegate.components.example_gen import ExampleGen
from tidegate.components.history import History
from tidegate.components.input_gen import InputGen
from tidegate.components.monitor import Monitor
from tidegate.components.pusher import Pusher
from tidegate.components.schema import Schema
from tidegate.components.statistics_gen import StatisticsGen
from tidegate.components.transform import Transform
from tidegate.components.tuner import Tuner
from tidegate.pipeline import steps
from tidegate.pipeline.job import Job
from tidegate.pipeline.own_steps import nodes as own_nodes
from tidegate.pipeline.result import Outputs

_IMPORTED_TYPES = {
    "examples": standard_artifacts.Examples,
    "statistics": standard_artifacts.ExampleStatistics,
    "model": standard_artifacts.Model,
    "schema": standard_artifacts.Schema,
    "anomalies": standard_artifacts.ExampleAnomalies,
    "transform_graph": standard_artifacts.TransformGraph,
    "model_run": standard_artifacts.ModelRun,
    "tuning": standard_artifacts.TunerResults,
    "hyperparameters": standard_artifacts.HyperParameters,
}


def training(job: Job, run: int) -> list[BaseNode]:
    add = _Nodes(job, run)
    served = add(Baseline)["baseline"]
    rows = add(History).get("rows")
    examples = add(ExampleGen, rows=rows)["examples"]
    statistics = add(StatisticsGen, examples=examples)["statistics"]
    schema = add(Schema, examples=examples, statistics=statistics)["schema"]
    add(DataCheck, examples=examples, statistics=statistics, schema=schema, baseline=served)
    graph = add(Transform, examples=examples, schema=schema)["transform_graph"]
    features = {"examples": examples, "transform_graph": graph}
    tuned = add(Tuner, **features)
    start = served if job.config.train.warm_start else None
    model = add(
        Trainer, **features, hyperparameters=tuned.get("hyperparameters"), base_model=start
    )["model"]
    decided = add(Decider, examples=examples, trained=model, tuning=tuned.get("tuning"))
    model = decided.get("model", model)
    verdict = add(Evaluator, examples=examples, model=model, baseline=served)
    add(Pusher, examples=examples, statistics=statistics, model=model, baseline=served, **verdict)
    return add.nodes


def promotion(job: Job, run: int, held: Outputs) -> list[BaseNode]:
    """The end of the same pipeline, on what an earlier run made."""
    add = _Nodes(job, run, "promote")
    served = add(Baseline)["baseline"]
    made = add.imported(held)
    examples, statistics, model = made["examples"], made["statistics"], made["model"]
    verdict = add(Evaluator, examples=examples, model=model, baseline=served)
    add(Pusher, examples=examples, statistics=statistics, model=model, baseline=served, **verdict)
    return add.nodes


def monitoring(job: Job, run: int) -> list[BaseNode]:
    """The served model, judged on an input."""
    add = _Nodes(job, run, "monitor")
    served = add(Baseline)["baseline"]
    rows = add(History).get("rows")
    examples = add(InputGen, baseline=served, rows=rows)["examples"]
    statistics = add(StatisticsGen, examples=examples)["statistics"]
    add(Monitor, examples=examples, statistics=statistics, baseline=served)
    return add.nodes


class _Nodes:
    """Gives each component the parameters of its step, and has it wait for the one before."""

    def __init__(self, job: Job, run: int, command: str = "run") -> None:
        self.job = dataclasses.replace(job, run=run)
        self.nodes: list[BaseNode] = []
        self._remaining = {step.id: step for step in steps.of(job.config, command)}
        self._outputs: dict[str, BaseChannel] = {}

    def __call__(self, component: Any, **inputs: BaseChannel | None) -> dict[str, BaseChannel]:
        """Adds the node and returns its outputs, or nothing if this config has no such step."""
        if (step := self._remaining.get(component.__name__)) is None:
            return {}
        return self._append(component(**inputs, **step.parameters(self.job)))

    def imported(self, held: Outputs) -> dict[str, BaseChannel]:
        for name, kind in _IMPORTED_TYPES.items():
            if (step := steps.importer_id(name)) in self._remaining:
                self._append(Importer(held.folder(name), kind, output_key=name).with_id(step))
        return dict(self._outputs)

    def _append(self, node: BaseNode) -> dict[str, BaseChannel]:
        """Adds the node, and then the user's own steps that follow it."""
        node.add_upstream_nodes(self.nodes[-1:])
        self.nodes.append(node)
        self._outputs |= {name: node.outputs[name] for name in self._remaining.pop(node.id).makes}
        if (step := next(iter(self._remaining.values()), None)) and step.own:
            facts = {"run": self.job.run, "settings": json.dumps(self.job.config.without_secrets())}
            self._append(own_nodes.node(step.own, facts | self._outputs, step.optional))
        return dict(node.outputs)
