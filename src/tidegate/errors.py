"""The errors that a user can correct, and the exit codes that scripts can rely on."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator
from enum import IntEnum


class Exit(IntEnum):
    OK = 0
    FAULT = 1
    BAD_INPUT = 2
    REFUSED = 3


class InputError(Exception):
    """Bad configuration or data. The message is shown as it is: place, problem and remedy."""


class RootBusyError(Exception):
    """Another process is working in the run root."""


class DataWarning(UserWarning):
    """What a command would print as a warning about the data."""


@contextlib.contextmanager
def writing_out(out: object) -> Iterator[None]:
    """Around the writing of a command's `--out`."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"--out {out} cannot be written: {error.strerror}. Choose another place."
        ) from None


def message_of(error: BaseException) -> str:
    """What a user is told of an error. Of an unexpected one, its type and one line."""
    if isinstance(error, InputError | RootBusyError):
        return str(error)
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted. Run again to go on from here."
    # Beam and AutoGraph put a whole traceback in the message, with the cause at its end.
    lines = [line for line in str(error).splitlines() if line.strip()] or [""]
    cause = lines[-1] if any(line.lstrip().startswith('File "') for line in lines) else lines[0]
    return f"{type(error).__name__}: {cause.strip()[:400]}"


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing if no known name is close."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    close = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return f' Did you mean "{by_folded[close[0]]}"?' if close else ""
