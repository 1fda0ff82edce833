"""What the Tuner and the Trainer report: progress while they run, and records afterwards."""

import logging
from typing import Any, ClassVar

from tidegate.records.base import Record, Value
from tidegate.records.metrics import METRICS

PROGRESS = logging.getLogger("tidegate.progress")
MEASURED_FOLDER, REFIT_FOLDER = "Format-Serving", "Format-Refit"


class Candidate(Value):
    """One model that `auto` compared."""

    name: str
    """In words: "resnet18, 3 depths"."""
    loss: float
    """On held-out images, after calibration."""
    score: float
    """The same images' `Probe.metric`."""
    gigaflops: float
    """Of one image."""
    penalty: float | None = None
    """None for a network that was fine-tuned, whose figures are of the validation split alone."""
    chosen: bool = False


class Probe(Value):
    """What `auto` chose for images."""

    candidates: tuple[Candidate, ...]
    metric: str
    held_out: str
    """In words: "400 images, each left out in turn"."""
    milliseconds: float
    """Of processor time for one image, as the chosen backbones took on the training machine."""
    megabytes: float
    """Of the chosen model's weights."""

    @property
    def chosen(self) -> Candidate:
        return next(each for each in self.candidates if each.chosen)

    @property
    def cost(self) -> str:
        return (
            f"{self.chosen.gigaflops:.1f} GFLOP, about {self.milliseconds:,.0f} ms of one core, "
            f"with {self.megabytes:,.0f} MB of weights"
        )

    def in_words(self) -> str:
        widest = max(len(each.name) for each in self.candidates)
        lines = [
            f"{each.name:<{widest}}  loss {each.loss:.4f}  {self.metric} {each.score:.4g}"
            for each in self.candidates
        ]
        gist = f"chose {self.chosen.name}, by {self.held_out}"
        return "\n".join([gist, *lines, f"To serve, an image costs {self.cost}."])


class Shown(Value):
    file: str
    split: str
    thumbnail: str
    """A JPEG in base64."""


class Suspect(Value):
    """A training image whose label is unlikely to a model that was not trained on it."""

    image: Shown
    given: str
    predicted: str


class Review(Record):
    """Saved in the `model_run` artifact."""

    FILE: ClassVar[str] = "review.json"

    suspects: tuple[Suspect, ...] = ()
    """The first few, the least believable first."""
    suspect_files: tuple[str, ...] = ()
    """All of them, in the same order."""
    near_copies: tuple[tuple[Shown, Shown], ...] = ()
    """The first few: an eval image, and the one like it that was learnt from."""
    near_copy_files: tuple[tuple[str, str], ...] = ()
    """All such pairs."""

    @property
    def suspect_count(self) -> int:
        return len(self.suspect_files)

    @property
    def near_copy_count(self) -> int:
        return len(self.near_copy_files)


def report_progress(step: int, steps: int, loss: float) -> None:
    """Writes a line to the log; the terminal draws its bar from the same call."""
    PROGRESS.info("step %d of %d, loss %.4f", step, steps, loss)


class Member(Value):
    """One model of a blend."""

    name: str
    loss: float
    """On the held-out rows."""
    weight: float
    """Its share of the blend. At 0 it is left out of the export."""
    seconds: float


class Blend(Value):
    members: tuple[Member, ...]
    loss: float
    """Of the weighted members, on the rows that chose the weights."""
    measure: str = "loss"
    """What the losses here are: the log loss, or for a regression "rmse"."""
    held_out: str
    """In words: "5 folds of 4,096 rows", "the 512 validation rows"."""
    temperature: float = 1.0
    """What the logits are divided by, where that improved calibration."""


class Training(Record):
    """Saved in the `model_run` artifact, beside TensorBoard's event files."""

    FILE: ClassVar[str] = "training.json"

    devices: str
    """In words: "CPU", "2 GPUs, mixed precision, XLA"."""
    first_step: int = 0
    """Above 0 if the run resumed from a checkpoint."""
    last_step: int
    planned_steps: int
    exported_step: int
    curves: dict[str, list[tuple[int, float]]] = {}
    """(step, value) under names such as "train/loss" and "validation/accuracy"."""
    warnings: tuple[str, ...] = ()
    """Settings that the model ignored, and whatever else the user should hear."""
    blend: Blend | None = None
    """For `trees` and `auto`. Their steps are rounds of boosting, and each booster has a curve."""
    probe: Probe | None = None
    """For `auto` on images. If it fine-tuned, there are steps too."""


class Refit(Record):
    """What came of `train.refit`. It lies in the `model` artifact, beside both exports."""

    FILE: ClassVar[str] = "refit.json"

    examples: int
    measured_examples: int
    """The training split of the model that the gate scores."""
    learnt_eval: bool
    distance: float | None = None
    """How far apart the two models answer on examples that both learnt from, 0 to 1."""
    problem: str | None = None
    """Why the refit is not to be used. If so, `REFIT_FOLDER` does not exist."""

    @property
    def summary(self) -> str:
        if self.problem:
            return f"train.refit: {self.problem}, so the measured model takes its place."
        return (
            f"The scores are those of the model trained on {self.measured_examples:,} examples "
            "and the validation split. "
            f"The one to serve is the same recipe refitted on {self.examples:,}, "
            "and predicts much the same."
        )


class Decided(Record):
    """What the Decider did. It lies in its `model` artifact, beside the exports."""

    FILE: ClassVar[str] = "decided.json"

    summary: str
    """The rule, in words."""
    warnings: tuple[str, ...] = ()


class Trial(Value):
    settings: dict[str, Any]
    """By dotted key."""
    score: float | None = None
    seconds: float = 0
    problem: str | None = None
    """Why it has no score."""


class Tuning(Record):
    FILE: ClassVar[str] = "tuning.json"

    metric: str
    trials: tuple[Trial, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        return METRICS[self.metric].title if self.metric in METRICS else "Loss"

    @property
    def less_is_better(self) -> bool:
        return self.metric not in METRICS or METRICS[self.metric].less_is_better

    @property
    def best(self) -> Trial:
        """Of equals, the first."""
        scored = [trial for trial in self.trials if trial.score is not None]
        return (min if self.less_is_better else max)(scored, key=lambda trial: trial.score or 0)
