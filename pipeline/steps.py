"""Describes each step without importing TFX.

The launcher, Kubeflow and the terminal all read this table. A new step takes its component, an
entry here and a line in dag.py.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Final

from tidegate.config import Config
from tidegate.config.tune import to_paste
from tidegate.pipeline import own_steps, parameters
from tidegate.pipeline.job import Job
from tidegate.pipeline.result import Outputs
from tidegate.pipeline.root import digests
from tidegate.records.dataset import SPLITS, Dataset
from tidegate.records.findings import Findings
from tidegate.records.history import MadeTable
from tidegate.records.manifest import Manifest
from tidegate.records.monitoring import Labelled
from tidegate.records.training import Blend, Decided, Training, Tuning
from tidegate.wording import count, figure


@dataclasses.dataclass(frozen=True)
class Step:
    id: str
    """Its node's id in ML Metadata, and its name in results."""
    title: str
    parameters: Callable[[Job], dict[str, Any]] = lambda job: {}
    commands: tuple[str, ...] = ("run",)
    wanted: Callable[[Config], bool] = lambda config: True
    cached: bool = True
    """False if it reads or writes what is not an artifact, such as `serving/`."""
    code_in_parameters: bool = False
    """Whether its parameters hold the digest of its code, which the launcher otherwise adds."""
    content: Callable[[Job], str] = lambda job: ""
    """What its cache key covers besides code, inputs and parameters."""
    trains: bool = False
    """Whether it needs the Trainer's cores, memory and GPUs."""
    waits: bool = False
    """Whether it mostly waits for another process, and so leaves time to prepare the report."""
    summary: Callable[[Outputs], str] = lambda outputs: ""
    """A few words on what it has made. Further lines are details."""
    makes: tuple[str, ...] = ()
    """The outputs that the user's own steps may read."""
    imports: bool = False
    """Whether it takes them from an earlier run."""
    own: own_steps.OwnStep | None = None
    optional: bool = False
    """Whether the run goes on if it fails, as it does once the Pusher has given the verdict."""


def _served(outputs: Outputs) -> str:
    manifest = Manifest.find(outputs.folder("baseline"))
    return f"the model of run {manifest.run}" if manifest else "nothing in service"


def _made(outputs: Outputs) -> str:
    made = MadeTable.load(outputs.folder("rows"))
    return f"{count(made.rows, 'row')}, {count(len(made.columns), 'column')}"


def _sizes(outputs: Outputs) -> str:
    dataset = Dataset.load(outputs.folder("examples"))
    return ", ".join(f"{dataset.size(split):,} {split}" for split in SPLITS)


def _input_size(outputs: Outputs) -> str:
    examples = outputs.folder("examples")
    rows, labelled = Dataset.load(examples).size("eval"), Labelled.load(examples).total
    return f"{rows:,} in all, {labelled:,} with a label"


def _anomalies(outputs: Outputs) -> str:
    findings = Findings.load(outputs.folder("anomalies"))
    return "see the warnings" if findings.warnings else "no anomalies"


def _trials(outputs: Outputs) -> str:
    tuning = Tuning.load(outputs.folder("tuning"))
    assert tuning.best.score is not None, "A search in which every trial failed has stopped."
    best = f"best {tuning.metric} {figure(tuning.best.score)}"
    settings = to_paste(tuning.best.settings).rstrip()
    return f"{count(len(tuning.trials), 'trial')}, {best}, with\n{settings}"


def _training(outputs: Outputs) -> str:
    training = Training.load(outputs.folder("model_run"))
    if training.probe:
        return training.probe.in_words()
    if training.blend:
        return _blend(training.blend, resumed=bool(training.first_step))
    summary = f"{training.last_step:,} steps on {training.devices}"
    if training.first_step:
        summary += f", resumed at {training.first_step:,}"
    if training.last_step < training.planned_steps:
        summary += f", stopped before {training.planned_steps:,}"
    if training.exported_step != training.last_step:
        summary += f", best at {training.exported_step:,}"
    return summary


def _blend(blend: Blend, resumed: bool) -> str:
    kept = sum(member.weight > 0 for member in blend.members)
    summary = f"{kept} of {count(len(blend.members), 'member')}, by {blend.held_out}"
    lines = [
        f"{each.name:<22} {blend.measure} {figure(each.loss, blend.loss)}  "
        f"weight {each.weight:.2f}  {each.seconds:5.1f} s"
        for each in blend.members
    ]
    return "\n".join([f"{summary}, resumed" if resumed else summary, *lines])


def importer_id(output: str) -> str:
    return f"Import{output.title().replace('_', '')}"


def _importer(output: str) -> Step:
    title = f"finding the held {output.replace('_', ' ')}"
    return Step(importer_id(output), title, commands=("promote",), makes=(output,), imports=True)


def _importer_for_own_steps(output: str) -> Step:
    def wanted(config: Config) -> bool:
        made = any(output in step.makes for step in _built_in(config, "run"))
        return made and any(output in own.arguments for own in own_steps.of(config))

    return dataclasses.replace(_importer(output), wanted=wanted)


START: Final = Step("Start", "loading TFX", commands=())

# In the order in which they run.
_STEPS = (
    START,
    Step(
        "Baseline",
        "finding the served model",
        parameters.baseline,
        commands=("run", "promote", "monitor"),
        content=Job.serving_state,
        summary=_served,
        makes=("baseline",),
    ),
    *map(_importer, ("examples", "statistics", "model")),
    *map(_importer_for_own_steps, ("schema", "anomalies", "transform_graph", "model_run")),
    *map(_importer_for_own_steps, ("tuning", "hyperparameters")),
    Step(
        "History",
        "making the history",
        parameters.history,
        commands=("run", "monitor"),
        wanted=lambda config: config.has_history,
        content=lambda job: job.data_digest,
        summary=_made,
    ),
    Step(
        "ExampleGen",
        "reading the data",
        parameters.example_gen,
        content=lambda job: job.data_digest,
        summary=_sizes,
        makes=("examples",),
    ),
    Step(
        "InputGen",
        "reading the input",
        parameters.input_gen,
        commands=("monitor",),
        content=lambda job: job.data_digest,
        summary=_input_size,
    ),
    Step(
        "StatisticsGen", "describing the data", commands=("run", "monitor"), makes=("statistics",)
    ),
    Step("Schema", "inferring the schema", makes=("schema",)),
    Step(
        "DataCheck",
        "checking the data",
        parameters.data_check,
        cached=False,
        summary=_anomalies,
        makes=("anomalies",),
    ),
    Step(
        "Transform",
        "making the features",
        parameters.transform,
        content=lambda job: digests.of_own_code(job.config, "features"),
        makes=("transform_graph",),
    ),
    Step(
        "Tuner",
        "trying settings",
        parameters.tuner,
        wanted=lambda config: config.tune is not None,
        code_in_parameters=True,
        trains=True,
        summary=_trials,
        makes=("tuning", "hyperparameters"),
    ),
    Step(
        "Trainer",
        "training",
        parameters.trainer,
        code_in_parameters=True,
        trains=True,
        summary=_training,
        makes=("model", "model_run"),
    ),
    Step(
        "Decider",
        "adding the decision",
        parameters.decider,
        wanted=lambda config: config.decision is not None,
        summary=lambda outputs: Decided.load(outputs.folder("model")).summary,
        makes=("model",),
    ),
    Step(
        "Evaluator",
        "judging the model",
        parameters.evaluator,
        commands=("run", "promote"),
        makes=("evaluation", "blessing"),
    ),
    Step(
        "Pusher",
        "releasing",
        parameters.pusher,
        waits=True,
        commands=("run", "promote"),
        cached=False,
        makes=("pushed_model",),
    ),
    Step(
        "Monitor",
        "judging the served model",
        parameters.monitor,
        commands=("monitor",),
        cached=False,
    ),
)
STEPS: Final = {step.id: step for step in _STEPS}
_OUTPUTS = frozenset(output for step in _STEPS for output in step.makes)
_ON_KUBEFLOW = ("Report", "Refused", "Stopped", "Degraded")


def of(config: Config, command: str = "run") -> list[Step]:
    """In the order in which they run. Raises if one of the user's own has no place."""
    plan = _built_in(config, command)
    if STEPS["Pusher"] in plan:
        for own in own_steps.of(config):
            _insert(own, plan)
    return plan


def with_inferred(
    due: Sequence[Step], given: Config, resolved: Config, command: str
) -> Iterator[Step]:
    """Adds each step that only an inferred setting asks for, before the one that follows it."""
    planned, plan = {step.id for step in of(given, command)}, of(resolved, command)
    for step in due:
        for before, after in itertools.pairwise(plan):
            if after.id == step.id and before.id not in planned:
                yield before
        yield step


def _built_in(config: Config, command: str) -> list[Step]:
    return [step for step in _STEPS if command in step.commands and step.wanted(config)]


def _insert(own: own_steps.OwnStep, plan: list[Step]) -> None:
    """Inserts it as soon as its inputs exist, after any own steps that are already there."""
    own.require_name([*STEPS, *_ON_KUBEFLOW, *(step.id for step in plan)])
    made = [output for step in plan for output in step.makes]
    own.require_inputs(made)
    pusher = plan.index(STEPS["Pusher"])
    sources = (at for at, step in enumerate(plan) if set(step.makes) & set(own.arguments))
    place = max(sources, default=pusher - 1) + 1
    while place < len(plan) and plan[place].own:
        place += 1
    # A step's own `blessing` must not hide the gate's from the Pusher, or from the next step.
    makes = tuple(output for output in own.outputs if output not in _OUTPUTS.union(made))
    step = Step(own.id, "", cached=False, makes=makes, own=own, optional=place > pusher)
    plan.insert(place, step)
