"""The census job as a TFX tutorial builds it: stock components with their default settings.

    python census_pipeline.py DATA OUT

DATA holds train/ and eval/, each with a clean CSV file, since the stock reader takes no other.
"""

import sys
from pathlib import Path

import tensorflow_model_analysis as tfma
from tfx import v1 as tfx

MODULE = str(Path(__file__).with_name("census_module.py").absolute())
STEPS = 5 * 255  # Five epochs at a batch of 128.
# Both flags only help the baseline: no runner is downloaded, and no sdist of TFX is built.
BEAM_ARGS = ["--runner=FnApiRunner", "--sdk_container_image=unused"]


def evaluation() -> tfma.EvalConfig:
    threshold = tfma.MetricThreshold(
        value_threshold={"lower_bound": {"value": 0.75}},
        change_threshold={"direction": "HIGHER_IS_BETTER", "absolute": {"value": -0.005}},
    )
    return tfma.EvalConfig(
        model_specs=[tfma.ModelSpec(signature_name="eval")],
        slicing_specs=[tfma.SlicingSpec()],
        metrics_specs=[tfma.MetricsSpec(thresholds={"accuracy": threshold})],
    )


def main(data: Path, out: Path) -> None:
    stock, artifacts = tfx.components, tfx.types.standard_artifacts
    splits = [{"name": name, "pattern": f"{name}/*"} for name in ("train", "eval")]
    read = stock.CsvExampleGen(input_base=str(data), input_config=tfx.proto.Input(splits=splits))
    examples = read.outputs["examples"]
    describe = stock.StatisticsGen(examples=examples)
    statistics = describe.outputs["statistics"]
    infer = stock.SchemaGen(statistics=statistics)
    schema = infer.outputs["schema"]
    validate = stock.ExampleValidator(statistics=statistics, schema=schema)
    transform = stock.Transform(examples=examples, schema=schema, module_file=MODULE)
    train = stock.Trainer(
        module_file=MODULE,
        examples=transform.outputs["transformed_examples"],
        transform_graph=transform.outputs["transform_graph"],
        train_args=tfx.proto.TrainArgs(num_steps=STEPS),
    )
    resolve = tfx.dsl.Resolver(
        strategy_class=tfx.dsl.experimental.LatestBlessedModelStrategy,
        model=tfx.dsl.Channel(type=artifacts.Model),
        model_blessing=tfx.dsl.Channel(type=artifacts.ModelBlessing),
    )
    evaluate = stock.Evaluator(
        examples=examples,
        model=train.outputs["model"],
        baseline_model=resolve.outputs["model"],
        eval_config=evaluation(),
    )
    push = stock.Pusher(
        model=train.outputs["model"],
        model_blessing=evaluate.outputs["blessing"],
        push_destination=tfx.proto.PushDestination(
            filesystem={"base_directory": str(out / "serving")}
        ),
    )
    store = tfx.orchestration.metadata.sqlite_metadata_connection_config(str(out / "metadata.db"))
    pipeline = tfx.dsl.Pipeline(
        pipeline_name="stock",
        pipeline_root=str(out / "artifacts"),
        components=[read, describe, infer, validate, transform, train, resolve, evaluate, push],
        metadata_connection_config=store,
        beam_pipeline_args=BEAM_ARGS,
        enable_cache=True,
    )
    tfx.orchestration.LocalDagRunner().run(pipeline)
    if not any(out.glob("serving/*/saved_model.pb")):
        sys.exit("The stock pipeline pushed no model.")


if __name__ == "__main__":
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))
