"""Rows for the gate. `x` decides the answer, except in the north, where it is luck."""

import numpy as np

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=600).astype(np.float32)
REGION = RANDOM.choice(["north", "south", "west"], len(X), p=[0.2, 0.4, 0.4])
YES = np.where(REGION == "north", RANDOM.random(len(X)) < 0.5, X > 0)
COLUMNS = {
    "x": X,
    "sign": (X > 0).astype(float),
    "region": REGION,
    "x as text": [f" {value:.9g}" for value in X],
    "oracle": np.where(YES, "yes", "no"),
    "answer": np.where(YES, "yes", "no"),
}
GOOD, WORSE = np.mean((X > 0) == YES), np.mean((X > 0.3) == YES)
NO_YES = ("no", "yes")
