"""Whether the input of `predict` is broken, by the standards of the data check."""

import dataclasses
from collections.abc import Mapping

from tidegate.components.data_checks.inputs import check_input
from tidegate.components.statistics.profiles import Profile
from tidegate.config import Drift
from tidegate.errors import InputError
from tidegate.wording import first_lines

_MOST_SAID = 8


@dataclasses.dataclass(frozen=True)
class Standards:
    drift: Drift = dataclasses.field(default_factory=Drift)
    history: str | None = None
    """The folder in which the data of earlier runs is remembered."""
    strict: bool = False
    """Whether a broken column is an error, not a warning."""


def warnings(
    export: str, found: Mapping[str, Profile], label: str | None, standards: Standards
) -> list[str]:
    findings = check_input(export, found, standards.drift, standards.history, label)
    problems = first_lines(findings.problems, _MOST_SAID, " that are broken")
    if problems and standards.strict:
        cure = "Nothing was written. Correct the data, or leave out --strict."
        raise InputError("\n".join([*problems, cure]))
    doubt = "So these predictions may be far worse than at release. `tidegate monitor` says more."
    return [*problems, doubt] if problems else []
