"""A number is moved through its range."""

import numpy as np

from tidegate.components.explaining.column_types import (
    Sweep,
    evenly,
    if_often_missing,
    landmarks,
    set_to,
)
from tidegate.scoring import Numbers, Values

typical = evenly


def sweeps(values: Values, answers: Numbers) -> list[Sweep]:
    present = values[~np.isnan(values)]
    points = {np.format_float_positional(each, trim="-"): each for each in landmarks(present)}
    return [Sweep("numbers", set_to(values, points) + if_often_missing(values, present, np.nan))]
