"""Free text: compared by its length, and by the share of its words that were not known."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from tensorflow_metadata.proto.v0.schema_pb2 import Feature

from tidegate.checks.history import Outline
from tidegate.columns import two_sample
from tidegate.columns.profiles import FreeTexts
from tidegate.components.data_checks.column_types import Difference, Values, beyond_usual
from tidegate.wording import percent, some

# A word is known if this many texts have it, and it is among the commonest.
_LEAST_TEXTS, _MOST_KNOWN = 3, 1000
# Where fewer words than this are common ones, as in names, nothing shows that they have gone.
_LEAST_KNOWN_SHARE = 0.15
_OTHER_LENGTH = math.log(3)
_LEAST_VALUES = 10


def expect(feature: Feature, profile: FreeTexts) -> None:
    feature.natural_language_domain.SetInParent()


def describes(feature: Feature) -> bool:
    return bool(feature.HasField("natural_language_domain"))


def exemption(profile: FreeTexts) -> None:
    return None


def differences(old: FreeTexts, new: FreeTexts) -> Iterator[Difference]:
    before, after = (
        _lengths(*map(side.lengths.value_at, (0.05, 0.5, 0.95))) for side in (old, new)
    )
    outcome = two_sample.kolmogorov_smirnov(old.lengths, new.lengths)
    yield Difference("length", before, after, outcome)

    known, was = _known(old.words, old.word_total)
    now = _share(known, new.words, new.word_total)
    # The words of one text are not independent, so each text counts as one draw.
    sizes = old.lengths.size, new.lengths.size
    outcome = two_sample.fisher(round(was * sizes[0]), sizes[0], round(now * sizes[1]), sizes[1])
    before, after = (f"{percent(1 - share)} unknown words" for share in (was, now))
    yield Difference("words", before, after, outcome)


def breakage(now: Outline, earlier: Sequence[Outline]) -> Iterator[tuple[str, str]]:
    measured = [past for past in earlier if past.quantiles and past.present >= _LEAST_VALUES]
    if now.present < _LEAST_VALUES or not (measured and now.span):
        return
    last = max(measured[-3:], key=lambda past: past.present)
    # The longest length is that of a fifth of the texts, and a tenth used to be longer.
    if now.quantiles[-4] == now.span[1] < min(past.quantiles[-2] for past in measured):
        yield "looks cut short", f"many texts end at {now.span[1]:,.0f} characters"
    size, *sizes = (np.log(side.quantiles).mean() for side in (now, *measured))
    if abs(beyond_usual(size, sizes, slack=0.5)) >= _OTHER_LENGTH:
        was, has = (_lengths(*(side.quantiles[i] for i in (0, 10, -1))) for side in (last, now))
        yield "has texts of another length", f"{has}, where it had {was}"

    each = [_known(past.words, past.word_total) for past in measured]
    known, usual = set[str]().union(*(words for words, _ in each)), min(share for _, share in each)
    share = _share(known, now.words, now.word_total)
    if usual >= _LEAST_KNOWN_SHARE and share < usual / 3:
        new = some((word for word in list(now.words)[:10] if word not in known), 3)
        evidence = f"its usual words make up {percent(share)} of it, not {percent(usual)}"
        yield (
            "looks to be in another language or encoding",
            evidence + f"; it has {new}" * bool(new),
        )


input_breakage = gross_breakage = breakage


def usual_values(past: Outline, size: int, random: np.random.Generator) -> Values:
    """Its common words at random, to about the usual lengths."""
    words, counts = zip(*(past.words or {"": 1}).items(), strict=True)
    lengths = random.choice(past.quantiles or [0], size).clip(max=1000) // 6 + 1
    shares = np.divide(counts, sum(counts))
    return np.array([" ".join(random.choice(words, int(n), p=shares)) for n in lengths], object)


def figures(profile: FreeTexts) -> dict[str, object]:
    if not profile.present:
        return {}
    scale = profile.present / profile.lengths.size
    return {
        "top": [(word, round(n * scale)) for word, n in list(profile.words.items())[:10]],
        "length": profile.lengths.value_at(0.5),
    }


def _known(words: Mapping[str, int], total: int) -> tuple[set[str], float]:
    """The common words, and the share of a fresh text's words that would be among them."""
    least = max([_LEAST_TEXTS, *list(words.values())[_MOST_KNOWN : _MOST_KNOWN + 1]])
    # Each text is judged by the others: a word that is only just known owes that to it.
    share = sum(count for count in words.values() if count > least) / max(total, 1)
    return {word for word, count in words.items() if count >= least}, share


def _share(known: set[str], words: Mapping[str, int], total: int) -> float:
    return sum(count for word, count in words.items() if word in known) / max(total, 1)


def _lengths(low: float, middle: float, high: float) -> str:
    return f"median {middle:,.0f} characters, mostly {low:,.0f} to {high:,.0f}"
