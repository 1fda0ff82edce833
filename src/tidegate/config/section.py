"""What the sections of a config share: their base class, some types, and `${NAME}` variables."""

import os
import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from tidegate.errors import InputError

VARIABLE = re.compile(r"\$\{(\w+)\}")
"""`${NAME}` in a setting, which keeps a secret in the environment and out of the config."""

Share = Annotated[float, Field(ge=0, le=1)]
Portion = Annotated[float, Field(gt=0, le=1)]
"""A share above 0."""

ONE_OR_MORE = BeforeValidator(lambda value: (value,) if isinstance(value, str) else value)
"""Lets a list of one entry be written as that entry."""


class Section(BaseModel):
    """A setting's docstring is its entry in docs/configuration.md."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        hide_input_in_errors=True,
        allow_inf_nan=False,
        serialize_by_alias=True,
        protected_namespaces=(),
    )

    def as_json(self) -> str:
        """Only what the user set, so that a reader can still tell a choice from a default."""
        return self.model_dump_json(exclude_unset=True)

    def as_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_unset=True)


def expand(text: str, setting: str) -> str:
    """Replaces each variable by its value. `setting` names the place in an error."""

    def value(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise InputError(f"{setting}: {found[1]} is not in the environment. Set it.")
        return os.environ[found[1]]

    return VARIABLE.sub(value, text)
