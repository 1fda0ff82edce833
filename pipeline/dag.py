"""The pipeline.

ExampleGen → StatisticsGen → Schema → DataCheck ─ stops on bad data
     └→ Transform → Trainer → Evaluator ─ stops on a worse model → Pusher
                        Baseline ┘ (the version in service)
"""

from tfx.components import Trainer
from tfx.dsl.components.base.base_node import BaseNode
from tfx.dsl.components.common.importer import Importer
from tfx.proto.trainer_pb2 import EvalArgs
from tfx.types import BaseChannel, standard_artifacts

from tidegate import hashing
from tidegate.components.baseline import Baseline
from tidegate.components.data_check import DataCheck
from tidegate.components.evaluator import Evaluator
from tidegate.components.example_gen import ExampleGen, ExampleSettings
from tidegate.components.publishing.release import ReleaseRequest
from tidegate.components.pusher import Pusher
from tidegate.components.schema import Schema
from tidegate.components.statistics_gen import StatisticsGen
from tidegate.components.transform import Transform
from tidegate.modules import trainer, transform
from tidegate.pipeline.job import Job
from tidegate.pipeline.result import Outputs
from tidegate.pipeline.workspace import digests


def training(job: Job, run: int) -> list[BaseNode]:
    config = job.config
    baseline = _baseline(job)
    example_gen = ExampleGen(source=ExampleSettings.of(config).as_json())
    in_service, examples = baseline.outputs["baseline"], example_gen.outputs["examples"]
    statistics_gen = StatisticsGen(examples=examples)
    statistics = statistics_gen.outputs["statistics"]
    schema = Schema(examples=examples, statistics=statistics)
    data_check = DataCheck(
        examples=examples,
        statistics=statistics,
        schema=schema.outputs["schema"],
        baseline=in_service,
        drift=config.drift.as_json(),
        schema_path=job.root.schema,
        accept=int(job.flags.accept_data_changes),
        held_out_by_design=int(bool(config.data.split_by) or not config.data.eval),
        features_inferred=int(job.features_inferred),
    )
    features = Transform(
        examples=examples,
        schema=schema.outputs["schema"],
        settings=transform.Settings.of(config).model_dump_json(exclude_none=True),
    )
    features.add_upstream_node(data_check)
    fit = Trainer(
        examples=examples,
        transform_graph=features.outputs["transform_graph"],
        base_model=in_service if config.train.warm_start else None,
        run_fn=f"{trainer.__name__}.run_fn",
        eval_args=EvalArgs(splits=["validation"]),
        custom_config={**trainer.settings(config), "digest": _trainer_digest(job)},
    )
    release = _release(job, run, in_service, examples, statistics, fit.outputs["model"])
    return [baseline, example_gen, statistics_gen, schema, data_check, features, fit, *release]


def promotion(job: Job, run: int, held: Outputs) -> list[BaseNode]:
    """The end of the same pipeline, on what an earlier run made."""
    baseline = _baseline(job)
    kinds = {
        "examples": standard_artifacts.Examples,
        "statistics": standard_artifacts.ExampleStatistics,
        "model": standard_artifacts.Model,
    }
    importers = [
        Importer(getattr(held, name), kind, output_key=name).with_id(f"Import{name.title()}")
        for name, kind in kinds.items()
    ]
    made = [importer.outputs[name] for importer, name in zip(importers, kinds, strict=True)]
    return [baseline, *importers, *_release(job, run, baseline.outputs["baseline"], *made)]


def _baseline(job: Job) -> BaseNode:
    return Baseline(serving=job.root.serving.folder, version=job.root.serving.current() or 0)


def _release(
    job: Job,
    run: int,
    in_service: BaseChannel,
    examples: BaseChannel,
    statistics: BaseChannel,
    model: BaseChannel,
) -> list[BaseNode]:
    evaluator = Evaluator(
        examples=examples,
        model=model,
        baseline=in_service,
        gate=job.config.gate.as_json(),
        skip_comparison=int(job.flags.skip_comparison),
    )
    request = ReleaseRequest(
        serving=job.root.serving.folder,
        push=job.flags.push,
        skip_comparison=job.flags.skip_comparison,
        run=run,
        data_digest=job.data_digest,
        config=job.config.as_dict(),
    )
    pusher = Pusher(
        model=model,
        blessing=evaluator.outputs["blessing"],
        baseline=in_service,
        statistics=statistics,
        request=request.model_dump_json(),
    )
    return [evaluator, pusher]


def _trainer_digest(job: Job) -> str:
    """Tells the Trainer whether an interrupted run's checkpoints came from this code."""
    return hashing.of_text(digests.of_code(trainer.__name__), job.model_files_digest)
