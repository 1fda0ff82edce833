"""The pipeline.

ExampleGen → StatisticsGen → Schema → DataCheck ─ stops on bad data
     └→ Transform → (Tuner) → Trainer → Evaluator ─ stops on a worse model → Pusher
                                  Baseline ┘ (the served model)
"""

import dataclasses
from typing import Any

from tfx.components import Trainer
from tfx.dsl.components.base.base_node import BaseNode
from tfx.dsl.components.common.importer import Importer
from tfx.types import BaseChannel, standard_artifacts

from tidegate.components.baseline import Baseline
from tidegate.components.data_check import DataCheck
from tidegate.components.evaluator import Evaluator
from tidegate.components.example_gen import ExampleGen
from tidegate.components.pusher import Pusher
from tidegate.components.schema import Schema
from tidegate.components.statistics_gen import StatisticsGen
from tidegate.components.transform import Transform
from tidegate.components.tuner import Tuner
from tidegate.pipeline.job import Job
from tidegate.pipeline.result import Outputs
from tidegate.pipeline.steps import STEPS


def training(job: Job, run: int) -> list[BaseNode]:
    add = _Nodes(job, run)
    served = add(Baseline)["baseline"]
    examples = add(ExampleGen)["examples"]
    statistics = add(StatisticsGen, examples=examples)["statistics"]
    schema = add(Schema, examples=examples, statistics=statistics)["schema"]
    add(DataCheck, examples=examples, statistics=statistics, schema=schema, baseline=served)
    graph = add(Transform, examples=examples, schema=schema)["transform_graph"]
    features = {"examples": examples, "transform_graph": graph}
    tuned = add(Tuner, **features).get("hyperparameters")
    start = served if job.config.train.warm_start else None
    model = add(Trainer, **features, hyperparameters=tuned, base_model=start)["model"]
    verdict = add(Evaluator, examples=examples, model=model, baseline=served)
    add(Pusher, examples=examples, statistics=statistics, model=model, baseline=served, **verdict)
    return add.nodes


def promotion(job: Job, run: int, held: Outputs) -> list[BaseNode]:
    """The end of the same pipeline, on what an earlier run made."""
    add = _Nodes(job, run)
    served = add(Baseline)["baseline"]
    examples = add.imported(held, "examples", standard_artifacts.Examples)
    statistics = add.imported(held, "statistics", standard_artifacts.ExampleStatistics)
    model = add.imported(held, "model", standard_artifacts.Model)
    verdict = add(Evaluator, examples=examples, model=model, baseline=served)
    add(Pusher, examples=examples, statistics=statistics, model=model, baseline=served, **verdict)
    return add.nodes


class _Nodes:
    """Gives each component the parameters of its step, and has it wait for the one before."""

    def __init__(self, job: Job, run: int) -> None:
        self.job = dataclasses.replace(job, run=run)
        self.nodes: list[BaseNode] = []

    def __call__(self, component: Any, **inputs: BaseChannel | None) -> dict[str, BaseChannel]:
        """Returns its outputs: none, if this config has no such step."""
        step = STEPS[component.__name__]
        if not step.wanted(self.job.config):
            return {}
        return self._append(component(**inputs, **step.parameters(self.job)))

    def imported(self, held: Outputs, name: str, kind: type) -> BaseChannel:
        importer = Importer(held.folder(name), kind, output_key=name)
        return self._append(importer.with_id(f"Import{name.title()}"))[name]

    def _append(self, node: BaseNode) -> dict[str, BaseChannel]:
        node.add_upstream_nodes(self.nodes[-1:])
        self.nodes.append(node)
        return dict(node.outputs)
