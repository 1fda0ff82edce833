"""A category is set to each of its commonest values."""

from collections import Counter

from tidegate.components.explaining.column_types import MOST_POINTS, Sweep, evenly, set_to
from tidegate.scoring import Numbers, Values

typical = evenly


def sweeps(values: Values, answers: Numbers) -> list[Sweep]:
    commonest = Counter(values.tolist()).most_common(MOST_POINTS)
    points = {value.decode(errors="replace"): value for value, _ in commonest}
    return [Sweep("values", set_to(values, points))]
