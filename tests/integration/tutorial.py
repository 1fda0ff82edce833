"""Runs the commands of docs/tutorial.md, and renews its output and the manual's pictures.

    python -m tests.integration.tutorial FOLDER

FOLDER stands for the checkout, and must not hold an earlier attempt. The commands are the lines
that begin with `$ ` in the page's `console` blocks. They run in one shell, as a reader's would.
"""

import base64
import io
import os
import re
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from tests.pipeline.report.browser import chromium

CHECKOUT = Path(__file__).parents[2]
PAGE = CHECKOUT / "docs/tutorial.md"
WORK = "runs/tutorial"
ROOT = f"{WORK}/runs/churn"
_BLOCK = re.compile(r"(?<=^```console\n).*?(?=^```$)", re.M | re.S)
_COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)", re.M)
_BEFORE_THE_VERDICT = re.compile(r"^✓ .*\n\n", re.M | re.S)
_COLUMNS, _PIXELS = 100, 1080
_BOX = "document.querySelector(arguments[0]).getBoundingClientRect()"
# Each is of one run's report, from the top of one element to the bottom of another.
_PICTURES = {
    "importance": (1, "#importance", "#importance tbody tr:nth-child(6)"),
    "monitor": (2, "header", "#quality"),
    "report": (3, "header", "#scores"),
}


@dataclass(frozen=True)
class Step:
    command: str
    output: str
    code: int


def follow(folder, programs):
    """Returns a `Step` for each command. `programs` is the folder that has `tidegate`."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "data").symlink_to(CHECKOUT / "data")
    commands = _COMMAND.findall("".join(_BLOCK.findall(PAGE.read_text())))
    # The subshell gives `$?` back to the next command.
    script = "".join(
        f"{each}\ncode=$?; printf '\\0%d\\0' $code; (exit $code)\n" for each in commands
    )
    environment = {"PATH": f"{programs}:{os.environ['PATH']}", "COLUMNS": str(_COLUMNS)}
    printed = subprocess.run(
        ["bash", "-c", script],
        cwd=folder,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=1800,
    ).stdout.split("\0")
    ends = zip(commands, printed[:-1:2], printed[1::2], strict=True)
    return [Step(command, output, int(code)) for command, output, code in ends]


def with_output(page, steps):
    first_run = next(step for step in steps if _BEFORE_THE_VERDICT.search(step.output))
    shown = (_shown(step, whole=step is first_run) for step in steps)
    return _BLOCK.sub(lambda block: "".join(next(shown) for _ in _COMMAND.finditer(block[0])), page)


def _shown(step, whole):
    output = step.output if whole else _BEFORE_THE_VERDICT.sub("…\n", step.output)
    lines = output.splitlines()
    if step.command.startswith("tidegate"):  # A terminal wraps long messages, and a page does not.
        lines = [textwrap.fill(line, _COLUMNS, subsequent_indent="  ") for line in lines]
    return "".join(f"{line.rstrip()}\n" for line in (f"$ {step.command}", *lines))


def take_pictures(root):
    with chromium() as browser:
        # A capture has no scroll bar, so with one it would differ from what was measured.
        hidden = {"hidden": True}
        browser.call("/goog/cdp/execute", cmd="Emulation.setScrollbarsHidden", params=hidden)
        for name, (run, *ends) in _PICTURES.items():
            browser.open(root / f"runs/{run}/report.html", _PIXELS)
            first, last = (browser.evaluate(_BOX, end) for end in ends)
            top, bottom = max(0, first["top"] - 16), last["bottom"] + 4
            clip = {"x": 0, "y": top, "width": _PIXELS, "height": bottom - top, "scale": 4 / 3}
            options = {"clip": clip, "captureBeyondViewport": True}
            shot = browser.call("/goog/cdp/execute", cmd="Page.captureScreenshot", params=options)
            picture = Image.open(io.BytesIO(base64.b64decode(shot["data"]))).convert("RGB")
            small = picture.quantize(255, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
            small.save(PAGE.parent / f"pictures/{name}.png", optimize=True)


def main(folder):
    steps = follow(folder, Path(sys.executable).parent)
    PAGE.write_text(with_output(PAGE.read_text(), steps))
    take_pictures(folder / ROOT)
    for step in steps:
        if step.command.startswith("tidegate") or step.code:
            print(f"exit {step.code}: {step.command.splitlines()[0]}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
