"""A label of classes: from its spellings to the classes, and whether they can be learnt."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping

import pyarrow as pa

from tidegate import names
from tidegate.errors import InputError, did_you_mean
from tidegate.spellings import TRUTHS, is_number
from tidegate.wording import quote, some

MAX_NUMERIC_CLASSES = 1000
MAX_CLASSES = 100_000
RARE_BELOW = 0.1
"""When all other classes together have less than this share, accuracy misleads."""

_FEW_EXAMPLES, _FEW_CLASSES = 10, 20
_TRUTH = {each: truth for truth, spellings in TRUTHS.items() for each in spellings}


def _plain(spelling: str) -> str:
    """Without a closing full stop, and 1 for +1 or 1.0."""
    whole = re.fullmatch(r"\+?(-?\d+)(?:[.,]0{0,2}|\.0+)?", spelling)
    return whole[1] if whole else spelling.removesuffix(".") or spelling


def classes(train: Mapping[str, int], others: Collection[str] = ()) -> dict[str, str]:
    """Each spelling's class, which goes by its commonest spelling in the training data."""
    spellings = [*sorted(train, key=lambda each: (-train[each], each)), *sorted(others)]
    is_pair = len({_plain(spelling).casefold() for spelling in spellings}) == 2
    truths = [_TRUTH.get(_plain(spelling).casefold()) for spelling in spellings]
    are_truths = all(truths) and any(each.casefold() in TRUTHS for each in spellings)

    def identity(spelling: str) -> str:
        if are_truths:
            return _TRUTH[_plain(spelling).casefold()]
        # Among many classes, case is what tells letters apart, or genotypes such as Aa and AA.
        plain = _plain(spelling)
        is_word = len(plain) > 2 or plain.casefold() in ("no", "ok")
        return plain.casefold() if is_pair or is_word else plain

    first: dict[str, str] = {}
    return {spelling: first.setdefault(identity(spelling), spelling) for spelling in spellings}


def known_class(spelling: str, known: Collection[str]) -> str:
    """The class of a model that a new spelling means, or else the spelling itself."""
    return spelling if spelling in known else classes(dict.fromkeys(known, 1), [spelling])[spelling]


def respelt(label: pa.Array, class_of: Callable[[str], str]) -> pa.Array:
    """Asks once for each distinct spelling. Nulls stay null."""
    coded = label.dictionary_encode()
    return pa.array(map(class_of, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)


def merged(counts: Mapping[str, int], class_of: Mapping[str, str]) -> Counter[str]:
    totals: Counter[str] = Counter()
    for spelling, count in counts.items():
        totals[class_of[spelling]] += count
    return totals


def merge_notes(class_of: Mapping[str, str]) -> list[str]:
    pairs = [f"{quote(a)} as {quote(b)}" for a, b in sorted(class_of.items()) if a != b]
    return [f"Spellings of the label were merged: {some(pairs, 10, str)}."] if pairs else []


def listed_classes(names: Collection[str]) -> str:
    return f"class {some(sorted(names))}"


def is_lopsided(counts: Mapping[str, int]) -> bool:
    return max(counts.values()) > (1 - RARE_BELOW) * sum(counts.values())


def warnings(train: Counter[str], held_out: Counter[str], metric: str) -> Iterator[str]:
    if is_lopsided(train) and metric == "accuracy":
        commonest, rows = train.most_common(1)[0]
        better = "f1" if len(train) == 2 else "mean_class_accuracy"
        yield (
            f"{rows / train.total():.1%} of the rows are {quote(commonest)}, so accuracy says "
            f"little. Consider gate.metric: {better}."
        )
    if few := [name for name, rows in train.items() if rows < _FEW_EXAMPLES]:
        yield f"Fewer than {_FEW_EXAMPLES} rows have {listed_classes(few)}."
    if unseen := held_out.keys() - train.keys():
        yield f"data.eval has {listed_classes(unseen)}, which data.train lacks."


def refuse_too_many(place: str, spellings: Collection[str], rows: int | None = None) -> None:
    """Without `rows`, applies only the limits that more rows could not lift."""
    count = len(spellings)
    is_sparse = rows is not None and count > _FEW_CLASSES
    if are_too_many_numbers(count, rows) and all(map(is_number, spellings)):
        raise InputError(
            f"{place}: the label has {count:,} distinct numbers{'' if rows else ' or more'}. This "
            "is a classifier, and cannot predict a number.\n"
            "Set data.task: regression to predict one, or choose another data.label."
        )
    if count > MAX_CLASSES or (is_sparse and rows and count > rows / 2):
        raise InputError(
            f"{place}: the label has {count:,} distinct values{'' if rows else ' or more'}, too "
            "many to learn from these rows.\nChoose a data.label whose values repeat."
        )


def are_too_many_numbers(count: int, rows: int | None) -> bool:
    """To be learnt as classes."""
    return count > MAX_NUMERIC_CLASSES or bool(rows and count > max(_FEW_CLASSES, rows / 3))


def are_many_numbers(spellings: Collection[str]) -> bool:
    return len(spellings) > _FEW_CLASSES and all(map(is_number, spellings))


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
    raise InputError(
        f"data.positive: {quote(chosen)} is not a class of the training data."
        f"{did_you_mean(chosen, counts)}\nChoose one of {some(sorted(counts), 20)}."
    )
