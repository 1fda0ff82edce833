"""What `init` has decided about a table, as commented YAML."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from tidegate.components.tables import column_types
from tidegate.components.tables.inference import labels
from tidegate.components.tables.inference.roles import Role
from tidegate.config import Data
from tidegate.pipeline.scaffold.drafts import flow, path_from, scalar
from tidegate.records.survey import Survey
from tidegate.targets import TARGETS
from tidegate.wording import quote

_MIN_EXAMPLES, _LEAST_MIN_EXAMPLES = 100, 10
# The gate gives no AUC past ten million probabilities, and the data will grow.
_MOST_PROBABILITIES = 1_000_000
_WRITTEN_APART = {"train", "eval", "columns", "label", "task", "positive", "split_by"}
_REASONS = {
    "key": "returned with each prediction, never a feature",
    "label_suffixes": "what may follow the label, and what each multiplies it by",
    "missing": "among numbers and dates",
}


def write(data: Data, roles: Mapping[str, Role], found: Survey, out: Path) -> str:
    sections = [
        [f"# {found.rows['train']:,} rows; {label_summary(found)}."],
        _data(data, roles, found, out),
        ["", "features:", *_features(roles)],
        ["", "model:", "  name: auto  # trees, a network and a linear model, blended"],
        ["", "train:", *train] if (train := list(_train(data, roles, found))) else [],
        ["", "drift:", "  shift: warn  # seasons and trends are reported; broken data still stops"],
        ["", "gate:", *gate(data, found)],
    ]
    return "".join(f"{line}\n" for section in sections for line in section)


def label_summary(found: Survey) -> str:
    if spread := found.spread:
        low, high, mean = (f"{n:,.7g}" for n in (spread.minimum, spread.maximum, spread.mean))
        return f"the label runs from {low} to {high}, and its mean is {mean}"
    counts = found.labels
    if len(counts) > 3:
        return f"{len(counts):,} classes"
    total = sum(counts.values())
    return ", ".join(f"{n / total:.1%} {quote(name)}" for name, n in counts.items())


def _data(data: Data, roles: Mapping[str, Role], found: Survey, out: Path) -> Iterator[str]:
    yield "data:"
    yield f"  train: {path_from(out, data.sources[0])}"
    if data.eval:
        yield f"  eval: {path_from(out, data.eval)}"
    elif "eval_share" not in data.model_fields_set:
        yield "  # With no `eval`, a fifth of the rows is held out for the gate."
    if data.columns:
        yield f"  columns: {flow(data.columns)}"
    yield f"  label: {scalar(data.label or '')}"
    yield f"  task: {data.task}  # the model predicts {TARGETS[data.task].noun}"
    yield from rare_class(found.labels)
    for key, value in data.model_dump(exclude_defaults=True, exclude=_WRITTEN_APART).items():
        yield f"  {key}: {flow(value)}{_comment(_REASONS.get(key, ''))}"
    if data.split_by:
        held_out = "the newest rows" if data.split_by in times(roles) else "whole groups"
        yield f"  split_by: {scalar(data.split_by)}  # the model is tested on {held_out}"
    elif date := next(iter(times(roles)), None):
        yield f"  # split_by: {scalar(date)}  # to test on the newest rows, not on random ones"


def rare_class(counts: Mapping[str, int]) -> Iterator[str]:
    """For `data`."""
    if counts and labels.is_lopsided(counts) and (positive := labels.positive(None, counts)):
        yield f"  positive: {scalar(positive)}  # the rare class, which the model is to find"


def times(roles: Mapping[str, Role]) -> list[str]:
    return [name for name, r in roles.items() if r.type and column_types.of(r.type).IS_TIME]


def _features(roles: Mapping[str, Role]) -> Iterator[str]:
    for name, role in roles.items():
        if role.type:
            feature = {"type": role.type, **role.settings} if role.settings else role.type
            yield f"  {scalar(name)}: {flow(feature)}{_comment(role.reason)}"
    if aside := {name: role for name, role in roles.items() if not role.type}:
        yield "  # Set aside:"
        yield from (_comment(f"{scalar(name)}: {role.reason}") for name, role in aside.items())


def _train(data: Data, roles: Mapping[str, Role], found: Survey) -> Iterator[str]:
    if data.split_by in times(roles):
        yield "  refit: true  # what is served has learnt from the newest rows too"
    yield from rare_class_training(found.labels)


def rare_class_training(counts: Mapping[str, int]) -> Iterator[str]:
    """For `train`."""
    if counts and labels.is_lopsided(counts):
        yield "  # One class has over 90% of the rows, so always naming it would look accurate."
        if len(counts) == 2:
            yield "  threshold: auto  # the one with the best F1 on the validation split"
        else:
            yield "  class_weights: balanced  # each class counts the same in training"


def gate(data: Data, found: Survey) -> Iterator[str]:
    held_out = found.rows["eval"] or round(found.rows["train"] * data.eval_share)
    if found.spread:
        yield "  metric: rmse  # in the label's units; with mae, a few large misses count for less"
    else:
        has_auc = len(found.labels) == 2 or held_out * len(found.labels) <= _MOST_PROBABILITIES
        yield f"  metric: {'auc' if has_auc else 'log_loss'}  # needs no threshold"
    yield "  confidence: 0.95  # a drop from the served model counts only if it is beyond chance"
    # Half of today's, so that an ordinary week is not refused.
    if (least := min(_MIN_EXAMPLES, held_out // 2)) >= _LEAST_MIN_EXAMPLES:
        yield f"  min_examples: {least}  # no model passes on fewer eval examples"
    yield "  # With no floor, a model must beat a blind guess."
    yield "  # floors: {r2: 0.5, coverage: 0.85}" if found.spread else "  # min_accuracy: 0.8"


def _comment(text: str) -> str:
    return f"  # {''.join(c if c.isprintable() else ' ' for c in text)}" if text else ""
