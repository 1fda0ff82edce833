"""The `train` section. A setting that is left out takes the chosen model's default."""

from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)
from typing_extensions import Self

from tidegate.config.section import Portion, Section
from tidegate.records.dataset import Task
from tidegate.records.metrics import MetricName, require_metric_of

Probability = Annotated[float, Field(gt=0, lt=1)]
Schedule = Literal["constant", "piecewise", "exponential", "cosine"]
Loss = Literal["squared", "absolute", "poisson", "tweedie"]
_FOR_CLASSES = ("class_weights", "threshold")


class Goal(Section):
    min_precision: Portion | None = None
    """Find as many of the positive class as can be, with this share of those named right."""
    min_recall: Portion | None = None
    """Find this share of the positive class, with as few false alarms as can be."""

    @model_validator(mode="after")
    def _is_one(self) -> Self:
        if (self.min_precision is None) == (self.min_recall is None):
            raise ValueError(
                "give either min_precision or min_recall, since one threshold can aim at only one. "
                "To require the other too, set it in gate.floors"
            )
        return self

    @property
    def metric(self) -> Literal["precision", "recall"]:
        return "precision" if self.min_precision else "recall"

    @property
    def least(self) -> float:
        return self.min_precision or self.min_recall or 0.0


def _goal_or_value(threshold: Any) -> Any:
    """Decided here, since a union would report the mistakes of every form."""
    return Goal.model_validate(threshold) if isinstance(threshold, dict) else threshold


Threshold = Annotated[Literal["auto"] | Probability | Goal, BeforeValidator(_goal_or_value)]


class Train(Section):
    epochs: NonNegativeInt | None = None
    """Passes over the training split. 0 exports pretrained weights as they are."""
    max_steps: PositiveInt | None = None
    """A limit on steps. With `epochs` too, whichever comes first."""
    batch_size: PositiveInt | None = None
    """Examples per step, over all devices together."""

    optimizer: Literal["adam", "sgd", "ftrl", "adagrad", "muon"] | None = None
    """The optimizer. `muon` orthogonalises the updates of dense layers whose names have `hidden`,
    is Adam for other weights, and decays all kernels."""
    momentum: Annotated[float, Field(ge=0, lt=1)] | None = None
    """The momentum of `sgd`. By default 0.9."""
    learning_rate: PositiveFloat | None = None
    """The rate that the schedule starts from, or that the warm-up climbs to."""
    schedule: Schedule | None = None
    """How the learning rate changes after the warm-up."""
    warmup_epochs: NonNegativeFloat | None = None
    """The rate climbs in a straight line for this long. Fractions are allowed."""
    decay: Portion | None = None
    """What `piecewise` multiplies the rate by at each of `decay_at`, and `exponential` over each
    `period`. By default 0.1."""
    decay_at: tuple[PositiveFloat, ...] | None = None
    """For `piecewise`: the rate drops after this many epochs, such as `[5, 8]`. By default at
    half and at three quarters of the run."""
    period: PositiveFloat | None = None
    """In epochs: how long `exponential` takes to fall by `decay`, and `cosine` to reach 0 and
    restart. By default all of the run that follows the warm-up."""

    loss: Loss | None = None
    """What a regression's error costs. `absolute` aims at the median and the others at the mean:
    `poisson` for counts, and `tweedie` for amounts that are often 0. By default `squared`, and
    mostly `absolute` for a forecast."""
    l2: NonNegativeFloat | None = None
    """The loss gains this times half the sum of the kernels' squares."""
    clip_norm: PositiveFloat | None = None
    """Scale the gradients down wherever their joint norm is above this."""
    class_weights: Literal["balanced"] | dict[str, PositiveFloat] | None = None
    """Predict the class whose probability times its weight is highest. `balanced` weighs each by
    the inverse of its share. The probabilities themselves stay as they are."""
    threshold: Threshold | None = None
    """Predict the positive class from this probability up. `auto` takes the threshold with the
    best F1 on held-out examples, and `{min_precision: 0.7}` or `{min_recall: 0.9}` the best one
    that reaches that there. By default the likeliest class is predicted."""

    checkpoint_steps: PositiveInt | None = None
    """Steps between checkpoints. Each is evaluated on validation, and can be resumed from."""
    keep_checkpoints: PositiveInt | None = None
    """How many recent checkpoints stay on disk during a run, beside the best. By default 2."""
    monitor: Literal["loss"] | MetricName | None = None
    """The validation metric that picks the best checkpoint and drives early stopping."""
    patience: NonNegativeInt | None = None
    """Stop after this many evaluations in a row that do not improve `monitor`. 0 never stops."""
    export: Literal["best", "final"] | None = None
    """Which checkpoint goes to the gate. By default the best, except on small tables."""
    export_latest: NonNegativeInt = 0
    """Also export this many of the latest checkpoints, beside TensorBoard's files."""
    warm_start: bool = False
    """Begin from the weights of the served model."""
    refit: bool = False
    """Train the same recipe again on all rows, and serve that model if it answers like the one
    that the gate measured. The rows of `data.eval`, and eval images, are never trained on.
    By default on with a split by date, and for `auto` and `trees` on up to 100,000 rows."""
    seed: NonNegativeInt = 0
    """Seeds initial weights, shuffling, dropout and augmentation."""

    device: Literal["auto", "cpu", "gpu"] = "auto"
    """`auto` uses every GPU there is, or else the CPU. `gpu` fails at once without one."""
    precision: Literal["float32", "mixed_float16", "mixed_bfloat16"] | None = None
    """What training computes in. By default mixed for images on a GPU that gains from it. The
    export is always float32."""
    xla: bool | None = None
    """Compile the training step with XLA. By default on for images on a GPU."""
    variable_summaries: bool = False
    """Show each variable's mean, deviation, minimum, maximum and histogram in TensorBoard."""

    @model_validator(mode="after")
    def _drops_are_in_order(self) -> Self:
        if self.decay_at and list(self.decay_at) != sorted(set(self.decay_at)):
            raise ValueError("decay_at must rise. List the epochs in order, each once.")
        return self

    def require_suited_to(self, task: Task) -> None:
        """Raises ValueError, for a config's validator, at a setting of another task."""
        require_metric_of(task, "train.monitor", self.monitor)
        if self.loss and task != "regression":
            raise ValueError(f"train.loss is for regression, and data.task is {task}. Remove it.")
        for key in () if task == "classification" else _FOR_CLASSES:
            if getattr(self, key) is not None:
                raise ValueError(f"train.{key} is for classes, and data.task is {task}. Remove it.")
