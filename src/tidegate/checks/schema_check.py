"""Today's data against the schema that persists, and that schema revised to fit it."""

import copy
import dataclasses
from collections.abc import Container, Mapping

import tensorflow_data_validation as tfdv
from tensorflow_metadata.proto.v0 import schema_pb2
from tensorflow_metadata.proto.v0.anomalies_pb2 import Anomalies, AnomalyInfo
from tensorflow_metadata.proto.v0.schema_pb2 import Feature, Schema

from tidegate.checks.review import Problem, Review
from tidegate.columns import COLUMN_TYPES
from tidegate.columns.category.check import LISTED_SHARE
from tidegate.columns.profiles import CategoryProfile, Profile, Statistics, profiles
from tidegate.records.dataset import TypeName
from tidegate.wording import percent, quote, some

_TOO_FEW_VALUES = (
    AnomalyInfo.FEATURE_TYPE_LOW_FRACTION_PRESENT,
    AnomalyInfo.FEATURE_TYPE_LOW_NUMBER_PRESENT,
    AnomalyInfo.FEATURE_TYPE_NOT_PRESENT,
    AnomalyInfo.SCHEMA_MISSING_COLUMN,
)
_DISABLED = (schema_pb2.DEPRECATED, schema_pb2.DISABLED)


class InvalidSchemaError(Exception):
    """The file parses, but TFDV cannot use it."""


@dataclasses.dataclass(frozen=True)
class TodaysData:
    """Today's data, and the data that a schema's own comparators measure it against."""

    statistics: Statistics
    inferred: Schema
    label: str
    served: Statistics | None = None
    held_out: Statistics | None = None


def review(persisted: Schema, data: TodaysData, may_drift: Container[str]) -> Review:
    """In the columns that `may_drift`, only a limit of the user's own restricts new values."""
    result = Review(copy.deepcopy(persisted))
    _check_columns(result, data)
    result.anomalies = _validate(result.revised, data)
    reasons = _reasons(result.anomalies)
    today, found = _by_name(data.inferred), profiles(data.statistics)
    for feature in result.revised.feature:
        if feature.name not in today or _is_disabled(feature):
            continue
        profile, broken = found[feature.name], reasons.get(feature.name, {})
        if any(reason in broken for reason in _TOO_FEW_VALUES):
            result.problems.append(_too_few_values(feature, profile))
            feature.presence.CopyFrom(today[feature.name].presence)
        if isinstance(profile, CategoryProfile):
            waived = feature.name in may_drift and _has_default_limit(feature)
            too_many = AnomalyInfo.ENUM_TYPE_UNEXPECTED_STRING_VALUES in broken and not waived
            _check_new_values(result, feature, profile, too_many, feature.name == data.label)
    _check_user_constraints(result, data)
    return result


def _check_columns(result: Review, data: TodaysData) -> None:
    today, known = _by_name(data.inferred), _by_name(result.revised)
    served = profiles(data.served) if data.served else {}
    for name, feature in known.items():
        if _is_disabled(feature):
            continue
        if name not in today and name in served:
            result.warnings.append(f"Column {quote(name)} is no longer among the features.")
        elif name in today and feature.type and _column_type(feature) != _column_type(today[name]):
            change = f"was a {_column_type(feature)}, and is now a {_column_type(today[name])}"
            result.problems.append(Problem(name, f"Column {quote(name)} {change}."))
            feature.CopyFrom(today[name])
    if added := [name for name in today if name not in known]:
        result.revised.feature.extend(today[name] for name in added)
        if known:
            result.warnings.append(f"New to the schema: {some(added)}.")


def _too_few_values(feature: Feature, profile: Profile) -> Problem:
    name, presence = quote(feature.name), feature.presence
    if not profile.present:
        sentence = f"Column {name} has lost all its values: all {profile.rows:,} rows are missing."
    elif profile.present < presence.min_count:
        sentence = (
            f"Column {name} has {profile.present:,} values; "
            f"the schema asks for {presence.min_count:,}."
        )
    else:
        sentence = (
            f"Column {name} is {percent(profile.missing / profile.rows)} missing; "
            f"the schema allows {percent(1 - presence.min_fraction)}."
        )
    return Problem(feature.name, sentence, about_missing=True)


def _check_new_values(
    result: Review, feature: Feature, profile: CategoryProfile, too_many: bool, is_label: bool
) -> None:
    shared = {domain.name: domain for domain in result.revised.string_domain}
    domain = (
        feature.string_domain if feature.HasField("string_domain") else shared.get(feature.domain)
    )
    if domain is None or not domain.value:
        return
    name, known = quote(feature.name), set(domain.value)
    new = [value for value in profile.counts if value not in known]
    if not new:
        return
    rows = sum(profile.counts[value] for value in new)
    where = f"in {rows:,} of {profile.present:,} rows"
    one, many = ("class", "classes") if is_label else ("value", "values")
    what = f"a new {one}" if len(new) == 1 else f"{len(new):,} new {many}"
    sentence = f"Column {name} has {what}, {where}: {some(new)}."
    if too_many or is_label:
        result.problems.append(Problem(feature.name, f"{sentence} It had {some(domain.value)}."))
    else:
        result.warnings.append(sentence)
        # A list with a limit of the user's own is theirs to extend.
        if not _has_default_limit(feature):
            return
    domain.value.extend(sorted(new))


def _check_user_constraints(result: Review, data: TodaysData) -> None:
    """TFDV itself describes and relaxes any other constraint that the user wrote."""
    remaining = _validate(result.revised, data) if _has_anomalies(result.anomalies) else Anomalies()
    if not _has_anomalies(remaining):
        return
    checkable = _checkable(result.revised, data)
    relaxed = tfdv.update_schema(checkable, data.statistics, infer_feature_shape=False)
    features, loosened = _by_name(result.revised), _by_name(relaxed)
    for name, reasons in _reasons(remaining).items():
        broken = " ".join(reasons.values())
        result.problems.append(Problem(name, f"Column {quote(name)} breaks the schema: {broken}"))
        features[name].CopyFrom(loosened[name])
    if remaining.HasField("dataset_anomaly_info"):
        broken = remaining.dataset_anomaly_info.description
        result.problems.append(Problem(None, f"The data breaks the schema: {broken}"))
        limits, rows = (
            result.revised.dataset_constraints,
            data.statistics.datasets[0].num_examples,
        )
        if limits.min_examples_count > rows:
            limits.min_examples_count = rows
        if 0 < limits.max_examples_count < rows:
            limits.max_examples_count = rows


def _validate(schema: Schema, data: TodaysData) -> Anomalies:
    try:
        return tfdv.validate_statistics(
            data.statistics,
            _checkable(schema, data),
            previous_statistics=data.served,
            serving_statistics=data.held_out,
        )
    except (RuntimeError, ValueError) as error:
        raise InvalidSchemaError(str(error)) from None


def _checkable(schema: Schema, data: TodaysData) -> Schema:
    """Today's columns only, in the types that examples store them in."""
    checkable, known = copy.deepcopy(schema), _by_name(schema)
    checkable.ClearField("feature")
    for stored in data.inferred.feature:
        feature = checkable.feature.add(name=stored.name)
        if not _is_disabled(known[stored.name]):
            feature.CopyFrom(known[stored.name])
        feature.type = stored.type
        if feature.HasField("int_domain"):
            whole = feature.int_domain
            limits = {end: getattr(whole, end) for end in ("min", "max") if whole.HasField(end)}
            feature.float_domain.CopyFrom(schema_pb2.FloatDomain(**limits))
    return checkable


def _reasons(anomalies: Anomalies) -> dict[str, dict[int, str]]:
    """By column, in order, the description of each type of anomaly."""
    infos = sorted(anomalies.anomaly_info.values(), key=lambda info: info.path.step[0])
    return {
        info.path.step[0]: {reason.type: reason.description for reason in info.reason}
        for info in infos
    }


def _has_anomalies(anomalies: Anomalies) -> bool:
    return bool(anomalies.anomaly_info) or anomalies.HasField("dataset_anomaly_info")


def _by_name(schema: Schema) -> Mapping[str, Feature]:
    return {feature.name: feature for feature in schema.feature}


def _column_type(feature: Feature) -> TypeName:
    return next(name for name, each in COLUMN_TYPES.items() if each.describes(feature))


def _has_default_limit(feature: Feature) -> bool:
    return bool(feature.distribution_constraints.min_domain_mass == LISTED_SHARE)


def _is_disabled(feature: Feature) -> bool:
    return bool(feature.deprecated) or feature.lifecycle_stage in _DISABLED
