"""`${NAME}` in a setting, which keeps a secret in the environment and out of the config."""

import os
import re

from tidegate.errors import InputError

VARIABLE = re.compile(r"\$\{(\w+)\}")


def expand(text: str, setting: str) -> str:
    """`setting` is how an error names the place."""

    def value(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise InputError(f"{setting}: {found[1]} is not in the environment. Set it.")
        return os.environ[found[1]]

    return VARIABLE.sub(value, text)
