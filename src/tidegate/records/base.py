"""The base of the typed values that steps hand to each other as JSON files."""

import os
from typing import ClassVar

from pydantic import BaseModel, ConfigDict, ValidationError
from typing_extensions import Self

from tidegate import files
from tidegate.errors import InputError


class DamagedError(InputError, ValueError):
    """A file that tidegate wrote is no longer as it left it. The message names it."""


class Value(BaseModel):
    """Immutable, and tolerant of fields that another release wrote."""

    model_config = ConfigDict(frozen=True, extra="ignore", protected_namespaces=())


class Record(Value):
    """A value that has a file of its own in an artifact's folder."""

    FILE: ClassVar[str]

    def save(self, folder: str) -> None:
        files.write(os.path.join(folder, self.FILE), self.model_dump_json(indent=1))

    @classmethod
    def load(cls, folder: str) -> Self:
        path = os.path.join(folder, cls.FILE)
        try:
            return cls.model_validate_json(files.read(path))
        except ValidationError as error:
            raise DamagedError(
                f"{path} is damaged. Restore it from a backup, or delete it and run again."
            ) from error

    @classmethod
    def find(cls, folder: str) -> Self | None:
        return cls.load(folder) if files.is_file(os.path.join(folder, cls.FILE)) else None
