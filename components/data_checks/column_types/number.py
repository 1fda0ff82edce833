"""Numbers: compared by their percentiles."""

from collections.abc import Iterator

from tensorflow_metadata.proto.v0.schema_pb2 import FLOAT, INT, Feature

from tidegate.components.data_checks.column_types import Difference, compare_shares
from tidegate.components.statistics import two_sample
from tidegate.components.statistics.profiles import Numbers
from tidegate.components.statistics.two_sample import Percentiles


def expect(feature: Feature, profile: Numbers) -> None:
    """No range: a fresh sample may always reach further."""


def describes(feature: Feature) -> bool:
    return feature.type in (FLOAT, INT)


def exemption(profile: Numbers) -> str | None:
    return "identifier" if profile.identifier else None


def differences(old: Numbers, new: Numbers) -> Iterator[Difference]:
    """Zeros are tested apart, or they would hide any change in a column that is mostly zeros."""
    zeros = old.stats.num_zeros, new.stats.num_zeros
    if any(zeros):
        yield compare_shares("zeros", zeros[0], old.present, zeros[1], new.present)
    if not (old.nonzero and new.nonzero):
        return
    before, after = (
        Percentiles(side.percentiles, side.shares, side.nonzero) for side in (old, new)
    )
    median = "non-zero median" if any(zeros) else "median"

    def spread(side: Percentiles) -> str:
        low, middle, high = (_number(side.value_at(share)) for share in (0.05, 0.5, 0.95))
        return f"{median} {middle}, mostly {low} to {high}"

    outcome = two_sample.kolmogorov_smirnov(before, after)
    test = Difference("values", spread(before), spread(after), outcome)
    yield test
    if (p_value := two_sample.rescaled(before, after)) is not None:
        yield test._replace(outcome=outcome._replace(p_value=p_value))


def figures(profile: Numbers) -> dict[str, object]:
    if not profile.present:
        return {}
    stats = profile.stats
    return {
        "mean": stats.mean,
        "std": stats.std_dev,
        "minimum": stats.min,
        "median": stats.median,
        "maximum": stats.max,
        "histogram": [bucket.sample_count for bucket in stats.histograms[0].buckets],
    }


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
