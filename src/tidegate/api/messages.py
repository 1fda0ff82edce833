"""Rewords what a command says, so that it names the API's arguments and not the command's flags."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from tidegate.errors import InputError, RootBusyError
from tidegate.pipeline.flags import in_python
from tidegate.pipeline.result import Predictions, Remark
from tidegate.records.base import Value


@contextlib.contextmanager
def errors_reworded() -> Iterator[None]:
    """Raises them as their base classes, whose module the caller has imported."""
    try:
        yield
    except InputError as error:
        raise InputError(in_python(str(error))) from None
    except RootBusyError as error:
        raise RootBusyError(in_python(str(error))) from None


def reworded(returned: Any) -> Any:
    """Whatever a function of pipeline/commands.py returns."""
    match returned:
        case str():
            return in_python(returned)
        case Value():
            return returned.model_copy(update=_messages(dict(returned)))
        case Predictions():
            return dataclasses.replace(returned, **_messages(vars(returned)))
        case dict():
            return returned | _messages(returned)
    return list(map(reworded, returned))


def _messages(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The words of the user's own steps stay as they are, and so do those of a fault."""
    kept = {Remark.model_validate(remark).sentence for remark in fields.get("remarks", ())}
    kept.update(fields["reasons"] if fields.get("status") == "failed" else ())
    return {
        key: type(texts)(text if text in kept else in_python(text) for text in texts)
        for key, texts in fields.items()
        if key in ("reasons", "warnings")
    }
