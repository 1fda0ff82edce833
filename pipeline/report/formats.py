"""The templates' filters: how each kind of value is formatted."""

import re
from collections.abc import Callable
from typing import Any

import yaml
from markupsafe import Markup, escape

from tidegate import wording
from tidegate.config import Config
from tidegate.config.tune import to_paste
from tidegate.pipeline import flags
from tidegate.wording import percent

_NOTHING = "–"
_HIDDEN = "(hidden)"
_UNITS = {
    "log_loss": "in nats",
    "cost": "per example",
    "wape": "of the actual total",
    "mase": "× the naive error",
}
_SECRET = r"password|passwd|secret|token|credential"
_SECRET_IN_TEXT = re.compile(rf"(?i)(://[^/:@\s]*:)[^/\s]+(?=@)|((?:{_SECRET})\w*=)[^&\s]+")
_FIGURE = r"[-−+]?\d[\d,.:e+-]*%?"
# In escaped text: a range, a date, or a short word in quotes.
_WHOLE = re.compile(
    rf"(?<![\w#&]){_FIGURE} to {_FIGURE}|\b\d{{4}}-\d\d-\d\d\b|(?<!\S)&#34;\S{{1,24}}&#34;"
)
_FLAG = re.compile(r"(?<!\S)--[a-z-]{1,24}")
_KEPT_WHOLE = r'<span class="whole">\g<0></span>'


def message(text: str) -> Markup:
    """A sentence of tidegate's, with its commands as code and each range on one line.

    A notebook shows a command's `data-python` in its place.
    """

    def marked(part: str, python: str | None) -> str:
        if python:
            words = _FLAG.sub(_KEPT_WHOLE, str(escape(part)))
            return f'<code data-python="{escape(python)}">{words}</code>'
        shown = _WHOLE.sub(_KEPT_WHOLE, str(escape(part)))
        return re.sub(r"(?<!\S)`([a-z_.]+)`", r"<code>\1</code>", shown)

    return Markup("".join(marked(*part) for part in flags.split(text)))


def unit(figure: str, label: str | None) -> str:
    """What a metric is measured in. A share, such as accuracy or AUC, needs no word."""
    if figure in ("rmse", "mae", "bias"):
        return f"in “{label}”" if label else "in the label's units"
    return _UNITS.get(figure, "")


def score(value: float | None, like: float | None = None) -> str:
    return _NOTHING if value is None else minus(wording.figure(value, like))


def signed(value: float | None, like: float = 1) -> str:
    return _NOTHING if value is None else minus(wording.signed(value, like))


def rough(value: float, error: float) -> str:
    return minus(wording.rough(value, error))


def minus(figure: str) -> str:
    """With the sign that is as wide as a plus."""
    return re.sub("^-", "−", figure)


def count(value: float | None) -> str:
    return _NOTHING if value is None else f"{value:,.0f}"


def number(value: float | None) -> str:
    if value is None:
        return _NOTHING
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def as_yaml(config: Config) -> str:
    """What the user set. A report gets passed around, so nothing like a password is in it."""
    tree = _without_secrets(config.without_secrets())
    return yaml.safe_dump(
        tree, sort_keys=False, allow_unicode=True, default_flow_style=None, width=40
    )


def _without_secrets(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _without_secrets(inner, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [_without_secrets(inner, key) for inner in value]
    if not isinstance(value, str):
        return value
    if re.search(_SECRET, key, re.IGNORECASE):
        return _HIDDEN
    return _SECRET_IN_TEXT.sub(lambda found: (found[1] or found[2]) + _HIDDEN, value)


FILTERS: dict[str, Callable[..., str]] = {
    "message": message,
    "unit": unit,
    "score": score,
    "rough": rough,
    "minus": minus,
    "signed": signed,
    "grouped": count,
    "number": number,
    "percent": percent,
    "duration": duration,
    "as_yaml": as_yaml,
    "to_paste": to_paste,
}
