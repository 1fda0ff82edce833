"""From the spellings of a label in the data to its classes."""

import re
from collections import Counter
from collections.abc import Collection, Mapping

from tidegate.components.tables import names
from tidegate.components.tables.parsing import numbers
from tidegate.components.tables.parsing.values import quoted
from tidegate.errors import InputError, did_you_mean

MAX_NUMERIC_CLASSES = 1000
MAX_CLASSES = 100_000


def _plain(spelling: str) -> str:
    """Without a closing full stop, and 1 for +1 or 1.0."""
    whole = re.fullmatch(r"\+?(-?\d+)(?:[.,]0{0,2}|\.0+)?", spelling)
    return whole[1] if whole else spelling.removesuffix(".") or spelling


def classes(train: Mapping[str, int], others: Collection[str] = ()) -> dict[str, str]:
    """Each spelling's class, which goes by its commonest spelling in the training data."""
    spellings = [*sorted(train, key=lambda each: (-train[each], each)), *sorted(others)]
    is_pair = len({_plain(spelling).casefold() for spelling in spellings}) == 2

    def identity(spelling: str) -> str:
        # Among many classes, case is what tells letters apart, or genotypes such as Aa and AA.
        plain = _plain(spelling)
        is_word = len(plain) > 2 or plain.casefold() in ("no", "ok")
        return plain.casefold() if is_pair or is_word else plain

    first: dict[str, str] = {}
    return {spelling: first.setdefault(identity(spelling), spelling) for spelling in spellings}


def merged(counts: Mapping[str, int], class_of: Mapping[str, str]) -> Counter[str]:
    totals: Counter[str] = Counter()
    for spelling, count in counts.items():
        totals[class_of[spelling]] += count
    return totals


def merge_notes(class_of: Mapping[str, str]) -> list[str]:
    pairs = [f"{quoted(a)} as {quoted(b)}" for a, b in sorted(class_of.items()) if a != b]
    more = f", and {len(pairs) - 10} more" if len(pairs) > 10 else ""
    return [f"Spellings of the label were merged: {', '.join(pairs[:10])}{more}."] if pairs else []


def refuse_too_many(place: str, spellings: Collection[str], rows: int | None = None) -> None:
    """Without `rows`, applies only the limits that more rows could not lift."""
    count = len(spellings)
    is_sparse = rows is not None and count > 20
    is_over = count > MAX_NUMERIC_CLASSES or (is_sparse and rows and count > rows / 3)
    if is_over and all(map(_is_number, spellings)):
        raise InputError(
            f"{place}: the label has {count:,} distinct numbers{'' if rows else ' or more'}. This "
            "is a classifier, and cannot predict a quantity.\n"
            "Group the numbers into a few ranges, or choose another data.label."
        )
    if count > MAX_CLASSES or (is_sparse and rows and count > rows / 2):
        raise InputError(
            f"{place}: the label has {count:,} distinct values{'' if rows else ' or more'}, too "
            "many to learn from these rows.\nChoose a data.label whose values repeat."
        )


def _is_number(spelling: str) -> bool:
    return any(numbers.read(spelling, mark) is not None for mark in numbers.MARKS)


def positive(chosen: str | None, counts: Mapping[str, int]) -> str | None:
    """`data.positive` as the data spells it, or else the rarer of two classes."""
    if chosen is None:
        # Of two equals the later is taken, which is 1, yes or true.
        rarer = min(sorted(counts, reverse=True), key=lambda name: counts[name])
        return rarer if len(counts) == 2 else None
    chosen = names.clean(chosen)
    alike = [name for name in counts if _plain(name).casefold() == _plain(chosen).casefold()]
    if chosen in counts or len(alike) == 1:
        return chosen if chosen in counts else alike[0]
    listed = ", ".join(map(quoted, sorted(counts)[:20]))
    raise InputError(
        f"data.positive: {quoted(chosen)} is not a class of the training data."
        f"{did_you_mean(chosen, counts)}\nChoose one of {listed}."
    )
