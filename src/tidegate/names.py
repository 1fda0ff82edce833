"""Finds the columns that a config names among those that a file has."""

import unicodedata
from collections.abc import Iterable, Sequence


def clean(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip())


def fold(name: str) -> str:
    """The same for `Body Mass`, `body_mass` and `BODY-MASS`."""
    return " ".join(clean(name).casefold().replace("_", " ").replace("-", " ").split())


def match(wanted: Iterable[str], present: Sequence[str]) -> dict[str, str]:
    """The file's spelling of each wanted name that it has, exactly or beyond doubt."""
    wanted, exact = list(wanted), set(present)
    found = {name: clean(name) for name in wanted if clean(name) in exact}
    spare: dict[str, list[str]] = {}
    for name in exact - set(found.values()):
        spare.setdefault(fold(name), []).append(name)
    for name in wanted:
        if name not in found and len(spare.get(fold(name), ())) == 1:
            (found[name],) = spare.pop(fold(name))
    return found
