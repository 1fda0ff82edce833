"""What there is to know of each step, short of loading TFX.

The launcher, Kubeflow and the terminal all ask this table. A new step takes its component, an
entry here and a line in dag.py.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, Final

from tidegate.config import Config
from tidegate.config.tune import to_paste
from tidegate.pipeline import parameters
from tidegate.pipeline.job import Job
from tidegate.pipeline.result import Outputs
from tidegate.pipeline.workspace import digests
from tidegate.records.dataset import SPLITS, Dataset
from tidegate.records.findings import Findings
from tidegate.records.manifest import Manifest
from tidegate.records.training import Blend, Training
from tidegate.records.tuning import Tuning
from tidegate.wording import count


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
    code: str | None = None
    """The module whose code its cache key covers, if that is not the component's own."""
    content: Callable[[Job], str] = lambda job: ""
    """What its cache key covers besides code, inputs and parameters."""
    trains: bool = False
    """Whether it needs the Trainer's cores, memory and GPUs."""
    gist: Callable[[Outputs], str] = lambda outputs: ""
    """A few words on what it has made. Further lines are details."""


def _served(outputs: Outputs) -> str:
    manifest = Manifest.find(outputs.folder("baseline"))
    return f"the model of run {manifest.run}" if manifest else "nothing in service"


def _sizes(outputs: Outputs) -> str:
    dataset = Dataset.load(outputs.folder("examples"))
    return ", ".join(f"{dataset.size(split):,} {split}" for split in SPLITS)


def _anomalies(outputs: Outputs) -> str:
    findings = Findings.load(outputs.folder("anomalies"))
    return "see the warnings" if findings.warnings else "no anomalies"


def _trials(outputs: Outputs) -> str:
    tuning = Tuning.load(outputs.folder("tuning"))
    best = f"best {tuning.metric} {tuning.best.score:.4f}"
    settings = to_paste(tuning.best.settings).rstrip()
    return f"{count(len(tuning.trials), 'trial')}, {best}, with\n{settings}"


def _training(outputs: Outputs) -> str:
    training = Training.load(outputs.folder("model_run"))
    if training.blend:
        return _blend(training.blend, resumed=bool(training.first_step))
    gist = f"{training.last_step:,} steps on {training.devices}"
    if training.first_step:
        gist += f", resumed at {training.first_step:,}"
    if training.last_step < training.planned_steps:
        gist += f", stopped before {training.planned_steps:,}"
    if training.exported_step != training.last_step:
        gist += f", best at {training.exported_step:,}"
    return gist


def _blend(blend: Blend, resumed: bool) -> str:
    kept = sum(member.weight > 0 for member in blend.members)
    gist = f"{kept} of {count(len(blend.members), 'member')}, by {blend.held_out}"
    lines = [
        f"{each.name:<22} loss {each.loss:.4f}  weight {each.weight:.2f}  {each.seconds:5.1f} s"
        for each in blend.members
    ]
    return "\n".join([f"{gist}, resumed" if resumed else gist, *lines])


START: Final = Step("Start", "loading TFX", commands=())

# In the order in which they run.
_STEPS = (
    START,
    Step(
        "Baseline",
        "finding the served model",
        parameters.baseline,
        commands=("run", "promote"),
        content=Job.in_service,
        gist=_served,
    ),
    Step("ImportExamples", "finding the examples", commands=("promote",)),
    Step("ImportStatistics", "finding the statistics", commands=("promote",)),
    Step("ImportModel", "finding the held model", commands=("promote",)),
    Step(
        "ExampleGen",
        "reading the data",
        parameters.example_gen,
        content=lambda job: job.data_digest,
        gist=_sizes,
    ),
    Step("StatisticsGen", "describing the data"),
    Step("Schema", "inferring the schema"),
    Step("DataCheck", "checking the data", parameters.data_check, cached=False, gist=_anomalies),
    Step(
        "Transform",
        "making the features",
        parameters.transform,
        content=lambda job: digests.of_own_code(job.config, "features"),
    ),
    Step(
        "Tuner",
        "trying settings",
        parameters.tuner,
        wanted=lambda config: config.tune is not None,
        trains=True,
        gist=_trials,
    ),
    Step(
        "Trainer",
        "training",
        parameters.trainer,
        code="tidegate.modules.trainer",
        trains=True,
        gist=_training,
    ),
    Step("Evaluator", "judging the model", parameters.evaluator, commands=("run", "promote")),
    Step("Pusher", "releasing", parameters.pusher, commands=("run", "promote"), cached=False),
)
STEPS: Final = {step.id: step for step in _STEPS}


def of(config: Config, command: str = "run") -> list[Step]:
    return [step for step in _STEPS if command in step.commands and step.wanted(config)]


def named(name: str) -> Step:
    """A node of the caller's own has no entry, and takes the defaults."""
    return STEPS.get(name) or Step(name, title="")
