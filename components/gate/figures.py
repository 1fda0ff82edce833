"""How the gate's sentences spell numbers, so that a narrow miss never reads as a tie."""

import numpy as np

# 0.855 - 0.85 exceeds 0.005 in floating point. This is far below what one example is worth.
ROUNDING = 1e-12


def apart(first: float, second: float) -> tuple[str, str]:
    shown = digits(first, second)
    return f"{first:.{shown}f}", f"{second:.{shown}f}"


def digits(first: float, second: float) -> int:
    """Four decimals, or as many as it takes for two different numbers to look different."""
    if abs(first - second) <= ROUNDING:
        return 4
    return next((n for n in range(4, 13) if f"{first:.{n}f}" != f"{second:.{n}f}"), 13)


def plain(setting: float) -> str:
    return np.format_float_positional(setting, trim="-")
