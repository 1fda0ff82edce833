"""The configuration of a job: one frozen model that refuses keys it does not know."""

from typing import Annotated, Any, Final, get_args

from pydantic import Field, ValidationInfo, field_validator, model_validator
from typing_extensions import Self

from tidegate.config import database_urls
from tidegate.config.cloud import Beam, Kubeflow, Metadata
from tidegate.config.data import Data, ImageData, TableData
from tidegate.config.decision import DECISION_KEYS, Costs, Decision
from tidegate.config.features import Feature, columns, raw_columns, require_monotone_holds, untyped
from tidegate.config.gate import Drift, Gate
from tidegate.config.model import MODELS, ImageModel, Model, TableModel
from tidegate.config.notify import Notify
from tidegate.config.own_code import OwnCode, named_in, split
from tidegate.config.related import Related, TableName, require_suited
from tidegate.config.section import ONE_OR_MORE, Section
from tidegate.config.series import BASE, Series
from tidegate.config.train import Train
from tidegate.config.tune import Tune
from tidegate.errors import did_you_mean
from tidegate.records.dataset import Column, Task, TypeName
from tidegate.records.metrics import METRICS, require_metric_of
from tidegate.wording import quote

__all__ = ["Config", "Data", "Drift", "Feature", "Gate", "Model", "Train"]

TASKS: tuple[Task, ...] = get_args(Task)

NULL_VALUES: Final[dict[str, Any]] = {
    "data.key": None,
    "data.split_by": None,
    "data.positive": None,
    "data.missing": [],
    "data.label_not_missing": [],
    "data.label_suffixes": {},
    "data.shrink": None,
    "model.weights": None,
    "model.image_size": None,
    "model.freeze": None,
    "train.refit": False,
    "train.threshold": None,
    "train.class_weights": None,
    "gate.confidence": None,
    "gate.min_examples": None,
}
"""The inferred settings that are optional, each with the value that `--set KEY=null` gives it."""

_OF_A_FORECAST = (*(f"series.{key}" for key in Series.model_fields), "train.loss", "model.effort")

INFERRED_KEYS: Final = (
    *("data.kind", "data.task", "data.image_path", "data.validation_share"),
    *("data.every", "data.active", "related"),
    *("features", "model.name", "drift.shift", "gate.metric"),
    *_OF_A_FORECAST,
    *NULL_VALUES,
)
"""The settings that defaults/ infers where a config leaves them out."""


class Config(Section):
    name: Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
    """Names the pipeline and its default root, `runs/<name>`. By default the file's name."""
    data: Data
    related: dict[TableName, Related] = {}
    """[Tables of events](history.md), which are aggregated up to each row's time, and tables to
    join. What they give is a feature without being listed."""
    series: Series = Series()
    """How [a forecast](forecasts.md) reads the past. What it gives is a feature too."""
    features: dict[str, Feature] = {}
    """The columns that a table's model reads. By default, all that are usable and no leak."""
    model: Model = Model()
    train: Train = Train()
    tune: Tune | None = None
    """A search for better `model` and `train` settings, before the Trainer."""
    costs: Costs | None = None
    """[What each mistake loses](decisions.md). The export then decides by least expected cost."""
    drift: Drift = Drift()
    gate: Gate = Field(Gate(), validate_default=True)
    steps: Annotated[tuple[str, ...], ONE_OR_MORE] = ()
    """[Your own TFX components](extending.md#your-own-steps), each as `file.py:function`."""
    notify: Notify = Notify()
    """[Who is told](weekly.md#notices) how a `run` or a `monitor` ended."""
    beam: Beam = Beam()
    metadata: Metadata = Metadata()
    kubeflow: Kubeflow = Kubeflow()

    def left_out(self) -> set[str]:
        """The dotted keys that are to be inferred."""
        sections = ("data", "series", "model", "train", "drift", "gate")
        given = {f"{s}.{key}" for s in sections for key in getattr(self, s).model_fields_set}
        given -= set() if self.model.name else {"model.name"}
        given |= set() if self.data.predict else {"data.every", "data.active"}
        given |= set() if self.data.forecast else set(_OF_A_FORECAST)
        lacks_own = self.data.predict and all(each.source for each in self.related.values())
        if not lacks_own and all(each.is_settled for each in self.related.values()):
            given.add("related")
        return set(INFERRED_KEYS) - given - ({"features"} if self.features else set())

    @property
    def has_history(self) -> bool:
        """Whether the History step makes the table that the other steps read."""
        return bool(self.related or self.data.horizon or self.data.forecast)

    @property
    def made_columns(self) -> dict[str, TypeName]:
        """The features that the History step adds to the rows."""
        made = {n: t for table, each in self.related.items() for n, t in each.made(table).items()}
        if not self.data.forecast:
            return made
        read = raw_columns(self.features)
        # A monotone feature must not also reach the model as a change from its mean.
        free = (name for name, each in self.features.items() if not each.monotone)
        numbers = [name for name in free if read.get(name) == "number" and name not in made]
        return made | dict.fromkeys(self.series.made_columns(numbers), "number")

    @property
    def checked_drift(self) -> Drift:
        """`drift`, without a forecast's lags and the like. They move with the calendar and as the
        series age, and the label and the smoothed forecast show whatever could break them."""
        made = self.series.made_columns(self.features) if self.data.forecast else ()
        unchecked = self.made_columns.keys() - {BASE}
        off = dict.fromkeys((name for name in made if name in unchecked), "off")
        return (
            self.drift.model_copy(update={"columns": off | self.drift.columns})
            if off
            else self.drift
        )

    @property
    def related_sources(self) -> dict[str, str]:
        """By the key of each one's setting."""
        return {f"related.{n}.source": t.source for n, t in self.related.items() if t.source}

    def with_made_features(self) -> dict[str, Any]:
        """The `features` setting, with the made columns that it does not list."""
        listed = {name: each.as_dict() for name, each in self.features.items()}
        return listed | {n: {"type": t} for n, t in self.made_columns.items() if n not in listed}

    def tasks(self) -> list[Task]:
        """Those that the settings suit. Raises ValueError, for a validator, if there is none."""
        suited, errors = [], []
        for task in TASKS if "data.task" in self.left_out() else [self.data.task]:
            try:
                self._require_suited_to(task)
                suited.append(task)
            except ValueError as error:
                errors.append(error)
        if not suited:
            raise errors[0]
        return suited

    def _require_suited_to(self, task: Task) -> None:
        self.data.require_suited_to(task)
        tuned = [("tune.metric", self.tune.metric)] if self.tune else []
        for setting, metric in [*self.gate.for_task(task).metrics_named(), *tuned]:
            require_metric_of(task, setting, metric)
        self.train.require_suited_to(task)
        if self.costs and task != "classification":
            raise ValueError(f"costs are for classes, and data.task is {task}. Remove them.")

    @property
    def columns(self) -> tuple[Column, ...]:
        """Those that a table's export reads: the features', and any that only the costs need."""
        of_features = columns(self.features)
        taken, wanted = raw_columns(self.features), self.costs.columns if self.costs else {}
        more = (Column(name=name, type=kind) for name, kind in wanted.items() if name not in taken)
        return (*of_features, *more)

    @property
    def decision(self) -> Decision | None:
        """None if the label is simply the likeliest class."""
        given = self.train.model_dump(include=set(DECISION_KEYS), exclude_none=True)
        is_wanted = given or self.costs or (self.tune and self.tune.decides)
        return Decision(train=Train(**given), costs=self.costs) if is_wanted else None

    @property
    def for_fitting(self) -> Train:
        """`train` without the Decider's settings, unless a metric that steers it needs them."""
        steering = (self.train.monitor, self.tune.metric if self.tune else None)
        if any(metric.of_decisions for name, metric in METRICS.items() if name in steering):
            return self.train
        return Train(**self.train.model_dump(exclude_unset=True, exclude=set(DECISION_KEYS)))

    @property
    def own_code(self) -> list[OwnCode]:
        """Every function of the user's that this job calls: the model, features and steps."""
        return named_in(self.as_dict())

    def without_secrets(self) -> dict[str, Any]:
        """What the user set, in the form that may be stored or shown. It is a valid config."""
        return without_secrets(self.as_dict())

    def portable(self) -> Self:
        """With a `${NAME}` in the place of each secret that is written out."""
        names = ("beam", "notify", "kubeflow")
        hidden = {name: getattr(self, name).without_secrets() for name in names}
        return self.model_copy(update={k: v for k, v in hidden.items() if v != getattr(self, k)})

    def ignored(self) -> list[str]:
        """The keys that were set but belong to the other kind of data."""
        table = not self.data.has_images
        data, model = (ImageData, ImageModel) if table else (TableData, TableModel)
        keys = [f"data.{key}" for key in data.model_fields if key in self.data.model_fields_set]
        keys += [f"model.{key}" for key in model.model_fields if key in self.model.model_fields_set]
        if not table:
            # Those of a table say how to read the one that lists the images.
            used = set(TableData.model_fields if self.data.image else ()) - {"window"}
            in_use = {"model.effort", *(f"data.{key}" for key in used)}
            keys = [key for key in keys if key not in in_use]
        return [*keys, "features"] if self.features and not table else keys

    @field_validator("gate")
    @classmethod
    def _gate_of_the_task(cls, gate: Gate, info: ValidationInfo) -> Gate:
        data = info.data.get("data")
        is_known = data and "task" in data.model_fields_set
        return gate.for_task(info.data["data"].task) if is_known else gate

    @field_validator("steps")
    @classmethod
    def _name_functions(cls, steps: tuple[str, ...]) -> tuple[str, ...]:
        for step in steps:
            if not split(step):
                raise ValueError(f"{quote(step)} should be written as file.py:function")
        return steps

    @model_validator(mode="after")
    def _settings_suit_the_task(self) -> Self:
        self.tasks()
        return self

    @model_validator(mode="after")
    def _related_suit_the_data(self) -> Self:
        require_suited(self.related, self.data)
        if self.series.model_fields_set and not self.data.forecast:
            raise ValueError("series is for a forecast. Set data.forecast, or remove the section.")
        for name in self.series.lagged:
            if name in (*raw_columns(self.features), self.data.label, self.data.time):
                raise ValueError(
                    f'series.lagged: "{name}" is also the label, the time, or in `features`, '
                    "which are known ahead. Remove it from one."
                )
        return self

    @model_validator(mode="after")
    def _model_suits_the_data(self) -> Self:
        name, left_out = self.model.name, self.left_out()
        kinds = MODELS if "data.kind" in left_out and not self.features else [self.data.kind]
        known = list(dict.fromkeys(model for kind in kinds for model in MODELS[kind]))
        if name and name not in known and not self.model.own_code:
            raise ValueError(
                f'model.name: "{name}" is not a model for data.kind {" or ".join(kinds)}.'
                f"{did_you_mean(name, known)} "
                f"Choose {', '.join(known)}, or name your own as file.py:function."
            )
        may_be_pretrained = "images" in kinds and (
            self.model.weights or "model.weights" in left_out
        )
        if self.train.epochs == 0 and not may_be_pretrained:
            raise ValueError(
                "train.epochs: 0 would export a model that has learnt nothing. "
                "Give at least 1, or pretrained model.weights."
            )
        return self

    @model_validator(mode="after")
    def _training_can_be_steered(self) -> Self:
        steering = (self.train.monitor, self.tune and self.tune.metric)
        if "cost" in steering:
            raise ValueError(
                "cost is measured only after training, so that a change of costs fits nothing. "
                "For train.monitor and tune.metric, use the loss."
            )
        if "mase" in steering:
            raise ValueError(
                "mase is measured only after training. For train.monitor and tune.metric, use "
                "the loss or mae, which in a forecast are on each series' own scale too."
            )
        return self

    @model_validator(mode="after")
    def _costs_can_decide(self) -> Self:
        if not self.costs:
            if named := [key for key, metric in self.gate.metrics_named() if metric == "cost"]:
                raise ValueError(f"{named[0]} is about cost, and there are no `costs`. Give them.")
            return self
        if self.train.threshold not in (None, "auto"):
            raise ValueError("costs and train.threshold would both decide each row. Remove one.")
        if self.costs.columns and self.data.has_images:
            raise ValueError("costs: a model of images is sent no columns. Give two numbers.")
        roles = {role: getattr(self.data, role) for role in ("label", "key", "weight")}
        types, undecided = raw_columns(self.features), untyped(self.features)
        self.costs.require_columns_suit(
            {n: t for n, t in types.items() if n not in undecided}, roles
        )
        return self

    @model_validator(mode="after")
    def _monotone_can_hold(self) -> Self:
        require_monotone_holds(self.features, [n for cross in self.model.crosses for n in cross])
        tried = self.tune.space.get("model.name") if self.tune else None
        models = tried if isinstance(tried, tuple) else [self.model.name]
        name = next((name for name, each in self.features.items() if each.monotone), None)
        if name and (others := [each for each in models if each not in (None, "auto", "trees")]):
            raise ValueError(
                f"features.{name}.monotone: the model {others[0]} cannot keep to it. "
                "Set model.name to auto or trees."
            )
        return self

    @model_validator(mode="after")
    def _columns_have_one_role(self) -> Self:
        if self.data.has_images:
            return self
        if self.data.label is None and self.features:
            raise ValueError("data.label is missing. Name the column to predict.")
        read = raw_columns(self.features)
        for role in ("label", "key", "weight"):
            if (column := getattr(self.data, role)) in read:
                raise ValueError(
                    f'features: "{column}" is data.{role}, so no feature may read it. Remove it.'
                )
        if column := next((name for name in self.data.ignore if name in read), None):
            raise ValueError(
                f'features: "{column}" is in data.ignore, so no feature may read it. '
                "Remove it from one."
            )
        for name in (name for cross in self.model.crosses for name in cross):
            if self.features and name not in self.features | self.made_columns:
                raise ValueError(
                    f'model.crosses: "{name}" is not among the features.'
                    f"{did_you_mean(name, self.features)}"
                )
        return self


def without_secrets(settings: dict[str, Any]) -> dict[str, Any]:
    """An earlier release may have stored more of a URL than is shown today."""
    kept = {key: value for key, value in settings.items() if key != "notify"}
    for section, secret in (("beam", "args"), ("kubeflow", "env")):
        if kept.get(section):
            kept[section] = {key: value for key, value in kept[section].items() if key != secret}
    for key in ("train", "eval"):
        if isinstance(source := kept.get("data", {}).get(key), str):
            kept["data"] = kept["data"] | {key: database_urls.shown(source)}
    for name, table in kept.get("related", {}).items():
        if source := table.get("source"):
            shown = table | {"source": database_urls.shown(source)}
            kept["related"] = kept["related"] | {name: shown}
    return kept
