"""Loads a sheet in a process of its own, with limited memory.

Calamine allocates every cell up to the last, and aborts its process if it cannot. Only calamine
can tell where it places a cell, since the XML can be written in many ways.
"""

import contextlib
import io
import json
import resource
import subprocess
import sys

from python_calamine import CalamineError, CalamineWorkbook


def cells(content: bytes, sheet: str | None, most_bytes: int) -> int | None:
    """The number of cells up to the last row and column, or None if loading them crashes.

    With no `sheet`, the workbook is only opened.
    """
    command = [sys.executable, __file__, str(most_bytes), json.dumps(sheet)]
    done = subprocess.run(command, input=content, capture_output=True, check=False)
    return None if done.returncode else int(done.stdout or 0)


def _load(most_bytes: int, sheet: str | None) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(ValueError):  # There is a lower limit already.
        resource.setrlimit(resource.RLIMIT_AS, (most_bytes, most_bytes))
    with contextlib.suppress(CalamineError):  # The caller gets it too, and explains it.
        book = CalamineWorkbook.from_filelike(io.BytesIO(sys.stdin.buffer.read()))
        if sheet is not None and (end := book.get_sheet_by_name(sheet).end):
            print((end[0] + 1) * (end[1] + 1))


if __name__ == "__main__":
    _load(int(sys.argv[1]), json.loads(sys.argv[2]))
