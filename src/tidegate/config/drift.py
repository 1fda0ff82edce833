"""The `drift` section."""

from tidegate.config.section import Section, Share


class Drift(Section):
    significance: Share = 0.01
    """The chance of a false alarm in one run, over all columns together."""
