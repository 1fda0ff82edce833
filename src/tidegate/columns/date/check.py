"""Dates: they always move. One that `drift.columns` names is compared as a category."""

from collections.abc import Iterator, Sequence

from tensorflow_metadata.proto.v0.schema_pb2 import Feature

from tidegate.checks.history import Outline
from tidegate.columns.category import check
from tidegate.columns.profiles import Texts

differences, usual_values, figures = check.differences, check.usual_values, check.figures


def expect(feature: Feature, profile: Texts) -> None:
    feature.time_domain.SetInParent()


def describes(feature: Feature) -> bool:
    return bool(feature.HasField("time_domain"))


def breakage(now: Outline, earlier: Sequence[Outline]) -> Iterator[tuple[str, str]]:
    return iter(())


input_breakage = gross_breakage = breakage


def exemption(profile: Texts) -> str:
    return "date"
