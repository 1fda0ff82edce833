"""Takes the place of pyfarmhash, which has no wheel, where `make setup` cannot compile it.

TensorFlow Data Validation imports it, but calls it only to detect skew between two sets of
examples and to partition features. tidegate does neither.
"""

from typing import NoReturn


def _not_installed(*arguments: object) -> NoReturn:
    raise RuntimeError(
        "pyfarmhash is not installed. Install g++, delete .venv, and run make setup."
    )


fingerprint32 = fingerprint64 = _not_installed
