"""Finds the flags and commands that a message names, and spells them as the Python API has them.

Messages are written for the command line, once: steps store them, and a later call by either way
reads them. Whatever stands in double quotes is the user's own text, and is passed over.
"""

import json
import re
import shlex
from collections.abc import Iterator

_FUNCTIONS = "init|check|run|runs|predict|features|monitor|promote|rollback"
_SWITCHES = {
    "accept-data-changes": "accept_data_changes=True",
    "force": "force=True",
    "no-push": "push=False",
    "skip-comparison": "skip_comparison=True",
    "strict": "strict=True",
}
# Messages show these with a value. After the others, the next word belongs to the sentence.
_WITH_VALUE = "accept|entity|forecast|image|set|task|time|version"
_OTHERS = (
    "at|columns|eval|explain|ignore|keep|key|label|max-bad-rows|out|query|related|root|split-by|to"
)
_PLACEHOLDERS = {"CONFIG": "config", "DATA": "data", "INPUT": "data"}

# As `shlex.quote` writes it, and followed by another flag or by the end of its sentence.
_VALUE = r"""(?:(?:'[^']*'|"[^"]*")+|[\w@%+=:,./-]+?)(?=(?: or)? --|\.?$|\. [A-Z]|[)`])"""
_NAMES = "|".join([*_SWITCHES, _WITH_VALUE, _OTHERS])
_FLAG = rf"--(?:(?:{_WITH_VALUE}) {_VALUE}|(?:{_NAMES})(?![\w=/-]|\.\w))"
_PARTS = re.compile(
    rf"""(?<!\w)".*?"(?=[\s.,:;)?]|$)"""
    rf"|`(?P<command>tidegate (?:{_FUNCTIONS})(?: [^`]+)?)`"
    rf"|(?<![^\s(])(?P<flags>(?:init )?{_FLAG}(?: {_FLAG})*)"
    r"|(?:^|(?<= as ))(?P<data>DATA|INPUT)(?=[:,.](?:\s|$))",
    re.MULTILINE,
)


def split(message: str) -> Iterator[tuple[str, str | None]]:
    """The message in parts, each with its spelling in Python if it is a command or flags."""
    done = 0
    for found in _PARTS.finditer(message):
        if found.lastgroup:
            yield message[done : found.start()], None
            yield found[found.lastgroup], _spell(found.lastgroup, found[found.lastgroup])
            done = found.end()
    yield message[done:], None


def in_python(message: str) -> str:
    """Such as "pass `skip_comparison=True`" for "pass --skip-comparison"."""
    spelt = "".join(f"`{python}`" if python else text for text, python in split(message))
    # An argument that heads a message is its place, like a file or a setting.
    return re.sub(r"^`(\w+)`(?=:)", r"\1", spelt) if spelt != message else message


def _spell(kind: str, text: str) -> str:
    if kind == "data":
        return _PLACEHOLDERS[text]
    if text.startswith("--"):
        return ", ".join(_arguments(text, bare="{}"))
    function, _, rest = text.removeprefix("tidegate ").partition(" ")
    if function == "init" and rest and not rest.startswith("--"):
        return f"tidegate.init({_PLACEHOLDERS.get(rest) or _literal(rest)})"
    # An unknown flag is among these, and so stays in sight.
    words = [_PLACEHOLDERS.get(word, word) for word in re.sub(_FLAG, "", rest).split()]
    return f"tidegate.{function}({', '.join([*words, *_arguments(rest, bare='{}=…')])})"


def _arguments(flags: str, bare: str) -> list[str]:
    """`bare` is the format of an argument that is shown without a value."""
    values: dict[str, list[str]] = {}
    for flag in re.findall(_FLAG, f"{flags}`"):  # Or a last value would lose a final dot.
        name, *value = shlex.split(flag)
        values.setdefault(name.removeprefix("--"), []).extend(value)
    return [_argument(name, given, bare) for name, given in values.items()]


def _argument(flag: str, values: list[str], bare: str) -> str:
    name = "overrides" if flag == "set" else flag.replace("-", "_")
    if not values:
        return _SWITCHES.get(flag) or bare.format(name)
    if flag == "set":
        pairs = (value.partition("=") for value in values)
        return f"{name}={_literal({key: value for key, _, value in pairs})}"
    if flag in ("forecast", "version"):
        return f"{name}={values[0]}"
    return f"{name}={_literal(values if values[1:] else values[0])}"


def _literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
