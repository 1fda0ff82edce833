"""The `gate` section."""

from tidegate.config.section import Metric, Section, Share


class Gate(Section):
    metric: Metric = "accuracy"
    """What the comparison with the version in service, and the default floor, are about."""
    min_accuracy: Share | None = None
    """The least accuracy. With no floor at all, a model must beat guessing the majority class."""
    max_regression: Share = 0.005
    """How far `metric` may fall below that of the version in service."""
    floors: dict[Metric, Share] = {}
    """Floors on other metrics, such as `{f1: 0.6}`."""
