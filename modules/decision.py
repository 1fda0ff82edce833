"""The Decider's work: adds the rule that picks each row's label to finished exports.

The Trainer's exports name the likeliest class. The rule is a few ops that are appended to their
graphs, so a change of costs, threshold or class weights fits nothing.
"""

import contextlib
import dataclasses
import io
import math
import os
from collections.abc import Iterator, Mapping

import numpy as np
import tensorflow as tf
from scipy import optimize, special
from tensorflow.core.protobuf import saved_model_pb2

from tidegate import files
from tidegate.columns import COLUMN_TYPES
from tidegate.config.decision import Costs, Decision
from tidegate.dataset.stored import StoredSplit
from tidegate.errors import InputError
from tidegate.modules import sessions
from tidegate.modules.features.derived import computed
from tidegate.modules.task import Features
from tidegate.records.dataset import SPLITS, Column, Dataset, Split
from tidegate.records.manifest import (
    COSTS,
    COSTS_KNOWN,
    DEFAULT_SIGNATURE,
    LABEL,
    PROBABILITIES,
    Manifest,
)
from tidegate.records.training import MEASURED_FOLDER, REFIT_FOLDER, Decided
from tidegate.scoring import Columns, Scorer
from tidegate.targets.answers import Floats, Ranking
from tidegate.targets.classification.rule import Rule
from tidegate.wording import count, figure, quote

v1 = tf.compat.v1

_RANKING_FILE, _GRAPH_FILE, _SCOPE = "held_out.npz", "saved_model.pb", "decision"
_LEAST_PROBABILITY = 1e-7
# The 5% critical value of a likelihood-ratio test of two parameters, as a gain in log likelihood.
_SIGNIFICANT_GAIN = 3.0


@dataclasses.dataclass(frozen=True)
class _FittedRule:
    rule: Rule
    threshold: float | None = None
    usual_costs: tuple[float, ...] = ()
    """They stand in where a row's own are not known."""
    platt: tuple[float, ...] = ()
    """The slope and the intercept that calibrate the log odds, where that was needed."""


def save_ranking(ranking: Ranking, model: str) -> None:
    """For a learner that learns from the validation split, which cannot then be scored afresh."""
    np.savez(content := io.BytesIO(), *ranking)
    files.write(os.path.join(model, _RANKING_FILE), content.getvalue())


def require_decidable(examples: str, settings: Decision) -> None:
    """Raises, before anything trains, where `decide` would afterwards."""
    dataset = Dataset.load(examples)
    classes = dataset.classes or tuple(dataset.counts["train"])
    Rule.of(dataset, classes, settings.train, settings.costs)
    if settings.costs and settings.costs.columns:
        _mean_costs(examples, settings.costs, SPLITS)


def decide(examples: str, model: str, settings: Decision) -> Decided:
    """Rewrites the exports in a copy of the Trainer's artifact. All get the measured one's rule."""
    dataset, manifest = Dataset.load(examples), Manifest.load(os.path.join(model, MEASURED_FOLDER))
    rule = Rule.of(dataset, manifest.classes, settings.train, settings.costs)
    fitted, warnings = _FittedRule(rule), []
    if rule.costs:
        fitted = _FittedRule(rule, usual_costs=_mean_costs(examples, rule.costs, ("train",)))
        # Learners with a ranking calibrate themselves, and weights move probabilities on purpose.
        if len(manifest.classes) == 2 and not (_stored_ranking(model) or dataset.weight):
            platt = fit_platt(_on_validation(examples, model))
            fitted = dataclasses.replace(fitted, platt=platt)
    elif rule.has_goal:
        ranking = _stored_ranking(model) or _on_validation(examples, model)
        fitted = _FittedRule(rule, rule.choose_threshold(*ranking))
        warnings = rule.warnings(fitted.threshold, *ranking)
    elif isinstance(rule.threshold, float):
        fitted = _FittedRule(rule, rule.threshold)
    is_decided = rule.costs or fitted.threshold is not None
    if rule.class_weights and is_decided and len(manifest.classes) == 2:
        setting = "costs" if rule.costs else "train.threshold"
        warnings.append(
            f"train.class_weights do nothing, since each row is decided by {setting}. "
            "Set one of the two to null."
        )
    for export in (os.path.join(model, name) for name in (MEASURED_FOLDER, REFIT_FOLDER)):
        if files.is_file(os.path.join(export, _GRAPH_FILE)):
            _append(fitted, export)
    record = Decided(summary=_in_words(fitted, manifest), warnings=tuple(warnings))
    record.save(model)
    return record


def _in_words(fitted: _FittedRule, manifest: Manifest) -> str:
    positive = quote(manifest.positive or "")
    if fitted.rule.costs:
        recalibrated = ", after Platt scaling" if fitted.platt else ""
        return f"{positive} where that has the least expected cost{recalibrated}"
    if fitted.threshold is not None:
        return f"{positive} from a probability of {figure(fitted.threshold)}"
    return f"the likeliest class{', after class weights' if fitted.rule.class_weights else ''}"


def _stored_ranking(model: str) -> Ranking | None:
    if not files.is_file(path := os.path.join(model, _RANKING_FILE)):
        return None
    return Ranking(*np.load(io.BytesIO(files.read(path))).values())


def _on_validation(examples: str, model: str) -> Ranking:
    dataset = Dataset.load(examples)
    chances, is_positive = [np.empty(0, np.float32)], [np.empty(0, bool)]
    records = tf.data.TFRecordDataset(tf.constant(dataset.shards(examples, "validation"), "string"))
    spec = {dataset.label: tf.io.FixedLenFeature([], tf.string)}
    with contextlib.closing(Scorer(os.path.join(model, MEASURED_FOLDER))) as scorer:
        classes, positive = scorer.manifest.classes, scorer.manifest.positive or ""
        for batch in records.batch(16 if dataset.has_images else 1000).as_numpy_iterator():
            probabilities = scorer.score_examples(list(batch)).probabilities
            chances.append(probabilities[:, classes.index(positive)])
            is_positive.append(
                (tf.io.parse_example(batch, spec)[dataset.label] == positive).numpy()
            )
    return Ranking(np.concatenate(chances), np.concatenate(is_positive))


def fit_platt(ranking: Ranking) -> tuple[float, ...]:
    """Platt scaling's slope and intercept. Empty unless they are significantly better than none."""
    chances = ranking.chances.astype(float).clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    log_odds, signs = special.logit(chances), np.where(ranking.is_positive, -1, 1)
    if abs(signs.sum()) == len(signs):
        return ()

    def loss(line: Floats) -> float:
        return float(np.logaddexp(0, signs * (line[0] * log_odds + line[1])).sum())

    found = optimize.minimize(loss, none := np.array([1.0, 0]), bounds=[(0.2, 5), (-5, 5)])
    return tuple(found.x.tolist()) if loss(none) - found.fun > _SIGNIFICANT_GAIN else ()


def _mean_costs(examples: str, costs: Costs, splits: tuple[Split, ...]) -> tuple[float, ...]:
    """Raises if the cost of any row is negative or missing."""
    if not costs.columns:
        return tuple(float(cost) for _, cost in costs)
    rows, sums, wrong = 0, np.zeros(2), np.zeros(2, int)
    first_wrong: dict[int, str] = {}
    for columns, each in _stored_costs(examples, costs, splits):
        is_wrong = ~(np.isfinite(each) & (each >= 0))
        rows, sums, wrong = rows + len(each), sums + each.sum(axis=0), wrong + is_wrong.sum(axis=0)
        for place in np.flatnonzero(is_wrong.any(axis=0)):
            row = is_wrong[:, place].argmax()
            cells = (f"{name} is {_cell(values[row])}" for name, values in columns.items())
            first_wrong.setdefault(place, " and ".join(cells))
    for place, (name, text) in enumerate(costs):
        if wrong[place]:
            raise InputError(
                f"costs.{name}: {text} is negative or missing in {count(wrong[place], 'row')} of "
                f"{rows:,}, such as one where {first_wrong[place]}.\n"
                "Correct those rows, or the arithmetic: max(…, 0) keeps a cost from going below 0."
            )
    # Rounded, since the export holds them.
    return tuple(float(f"{mean:.2g}") for mean in sums / rows)


def _cell(value: bytes | float) -> str:
    if isinstance(value, bytes):
        return quote(value.decode(errors="replace")) if value else "missing"
    return "missing" if math.isnan(value) else f"{value:g}"


def _stored_costs(
    examples: str, costs: Costs, splits: tuple[Split, ...]
) -> Iterator[tuple[Columns, Floats]]:
    """Batches of the key and the costs' columns, with their costs."""
    dataset = Dataset.load(examples)
    read = {column.name: column for column in dataset.columns if column.name in costs.columns}
    shown = [*filter(None, [dataset.key]), *read]
    with sessions.on_cpu() as session:
        fed: Features = {}
        for split in (StoredSplit.of(examples, name) for name in splits):
            for batch in (b for shard in split.shards for b in split.read(shard, shown, 2)):
                if not fed:
                    fed = {n: v1.placeholder(tf.as_dtype(batch[n].dtype), [None]) for n in read}
                    priced = _row_costs(costs, fed, read, tf.size(next(iter(fed.values()))))
                each = session.run(priced, {fed[name]: batch[name] for name in read})
                yield batch, each.astype(float)


def _row_costs(
    costs: Costs, values: Features, columns: Mapping[str, Column], rows: tf.Tensor
) -> tf.Tensor:
    """`[batch, 2]`: what a false positive would cost, and a false negative."""
    matrices = {name: each[:, tf.newaxis] for name, each in values.items()}
    both = [computed(c, matrices, columns) if isinstance(c, str) else c for _, c in costs]
    return tf.concat([tf.broadcast_to(tf.cast(c, tf.float32), [rows, 1]) for c in both], axis=1)


def _append(fitted: _FittedRule, export: str) -> None:
    """Builds the rule in a graph of its own, whose placeholders then become links to the model."""
    manifest, path = Manifest.load(export), os.path.join(export, _GRAPH_FILE)
    saved = saved_model_pb2.SavedModel.FromString(files.read(path))
    (model,) = saved.meta_graphs
    signature, links = model.signature_def[DEFAULT_SIGNATURE], {}

    def linked(tensor: tf.compat.v1.TensorInfo, shape: list[int | None]) -> tf.Tensor:
        stand_in = v1.placeholder(tensor.dtype, shape, name="link")
        links[stand_in.op.name] = tensor.name
        return stand_in

    costs = fitted.rule.costs
    with tf.Graph().as_default() as graph, tf.name_scope(_SCOPE):
        probabilities = linked(signature.outputs[PROBABILITIES], [None, len(manifest.classes)])
        names = costs.columns if costs else ()
        raw = {name: linked(signature.inputs[manifest.tensors[name]], [None]) for name in names}
        outputs = _outputs(fitted, manifest, probabilities, raw)
        infos = {
            name: v1.saved_model.build_tensor_info(tf.identity(tensor, name=name))
            for name, tensor in outputs.items()
        }
    for node in graph.as_graph_def().node:
        if node.name in links:
            node.op, dtype = "Identity", node.attr["dtype"].type
            node.attr.clear()
            node.attr["T"].type = dtype
            node.input.append(links[node.name].removesuffix(":0"))
        model.graph_def.node.append(node)
    for each in model.signature_def.values():
        for name, info in infos.items():
            each.outputs[name].CopyFrom(info)
    files.write(path, saved.SerializeToString(deterministic=True))
    # It is of the graph as it was, and nothing needs it.
    files.remove(os.path.join(export, "fingerprint.pb"))

    threshold = fitted.threshold
    if costs and not costs.columns:
        threshold = fitted.usual_costs[0] / sum(fitted.usual_costs)
    weights = fitted.rule.class_weights
    rule = {"threshold": threshold, "costs": costs and dict(costs), "class_weights": weights}
    manifest.model_copy(update=rule).save(export)


def _outputs(
    fitted: _FittedRule, manifest: Manifest, probabilities: tf.Tensor, raw: Features
) -> Features:
    """Those that the rule adds or replaces."""
    rule, outputs = fitted.rule, {}
    if fitted.platt:
        probabilities = outputs[PROBABILITIES] = _calibrated(fitted, probabilities)
    weighted = probabilities * (rule.class_weights or 1.0)
    if rule.costs:
        columns = {column.name: column for column in manifest.columns if column.name in raw}
        values = {n: COLUMN_TYPES[c.type].graph.serve(raw[n], c) for n, c in columns.items()}
        own = _row_costs(rule.costs, values, columns, tf.shape(probabilities)[0])
        is_known = tf.math.is_finite(own) & (own >= 0)
        # A server sends itself a row of missing values, so this may not fail the request.
        outputs[COSTS] = tf.where(is_known, own, fitted.usual_costs)
        outputs[COSTS_KNOWN] = tf.reduce_all(is_known, axis=1)
        false_positive, false_negative = tf.unstack(tf.cast(outputs[COSTS], tf.float64), 2, axis=1)
        chance = tf.cast(probabilities[:, rule.positive], tf.float64)
        is_positive = chance * false_negative > (1 - chance) * false_positive
    elif fitted.threshold is not None:
        is_positive = probabilities[:, rule.positive] >= fitted.threshold
    else:
        return {LABEL: tf.gather(manifest.classes, tf.argmax(weighted, axis=1))}
    is_other = np.arange(len(manifest.classes)) != rule.positive
    others = tf.argmax(tf.where(is_other, weighted, -1.0), axis=1, output_type=tf.int32)
    chosen = tf.where(is_positive, rule.positive, others)
    return {**outputs, LABEL: tf.gather(manifest.classes, chosen)}


def _calibrated(fitted: _FittedRule, probabilities: tf.Tensor) -> tf.Tensor:
    (slope, intercept), positive = fitted.platt, fitted.rule.positive
    logs = tf.math.log(tf.maximum(tf.cast(probabilities, tf.float64), _LEAST_PROBABILITY))
    return tf.cast(tf.nn.softmax(slope * logs + intercept * (np.arange(2) == positive)), tf.float32)
