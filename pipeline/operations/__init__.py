"""What each command does, with no word to a terminal.

The command line and the Python API both call these, so they give the same answers. Each
operation has a process to itself, and sets it up.
"""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tidegate import defaults, files
from tidegate.config import Config
from tidegate.config.database_urls import is_database, without_password
from tidegate.config.variables import VARIABLE
from tidegate.defaults.init import draft_config
from tidegate.errors import InputError
from tidegate.pipeline import steps
from tidegate.pipeline.job import Flags, Job
from tidegate.pipeline.operations import capture, process, telling
from tidegate.pipeline.result import Result
from tidegate.pipeline.runner import local, preflight, workers
from tidegate.pipeline.runner.progress import Progress
from tidegate.pipeline.workspace import digests, overwriting, releases
from tidegate.pipeline.workspace.root import Root
from tidegate.records.survey import Survey
from tidegate.sources import databases


def init(source: str, out: Path, *, force: bool, **options: Any) -> Sequence[str]:
    """Writes a config, and returns the warnings. The options are those of `draft_config`."""
    if out.exists() and not (force and out.suffix in (".yaml", ".yml")):
        raise InputError(f"{out} exists. Choose another --out, or replace a config with --force.")
    source = without_password(source)
    if held_out := options.get("eval_source"):
        options["eval_source"] = without_password(held_out)
    reads = [("DATA", source), ("--eval", options.get("eval_source"))]
    for key, data in reads:
        if data and not is_database(data):
            digests.existing(key, data)
    settings = (setting.partition("=") for setting in options.get("overrides", ()))
    reads += [(key, value) for key, _, value in settings if os.path.isfile(value)]
    overwriting.refuse(str(out), reads)
    draft = draft_config(source, out=out, **options)
    with writing(out):
        files.write(str(out), draft.text)
    named = dict.fromkeys(VARIABLE.findall(draft.text))
    if unset := ", ".join(name for name in named if name not in os.environ):
        return [*draft.warnings, f"The config holds no secret. Set {unset} in the environment."]
    return draft.warnings


def check(config: Config) -> Survey:
    steps.of(config)  # Finds a mistake in the user's own.
    found = defaults.with_kind(config)
    with databases.fetched_for_now(found.config.data) as data:
        found.config = found.config.model_copy(update={"data": data})
        digests.data_files(found.config)
        return defaults.survey(found)


def run(root: Root, flags: Flags, progress: Progress) -> Result:
    process.set_environment(root.config, root.path)
    if workers.is_assistant():
        with capture.quietly():
            workers.assist(root.config, root.path)
        reason = "This worker only trains. The chief gives the verdict."
        return Result(status="held", reasons=(reason,))

    def lead() -> Result:
        overwriting.refuse_root(root)
        with workers.leading(root.path):
            return local.run(Job(root.config, root, flags), progress)

    return telling.with_notice(root, "run", lead)


def promote(root: Root, number: int, flags: Flags, progress: Progress) -> Result:
    process.isolate(root.config, root.path)
    return local.promote(Job(root.config, root, flags), number, progress)


def rollback(root: Root, to: int | None) -> releases.Restored:
    preflight.check_root_path(root)
    process.isolate(root.config, root.path)
    with capture.quietly():
        return releases.rollback(root, to)


@contextlib.contextmanager
def writing(out: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"--out {out} cannot be written: {error.strerror}. Choose another place."
        ) from None
