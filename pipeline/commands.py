"""What each command does, with no word to a terminal.

The command line and the Python API both call these, so they give the same answers. Each
operation has a process to itself, and sets it up.
"""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tidegate import defaults, files
from tidegate.config import Config, without_secrets
from tidegate.config.database_urls import is_database, without_password
from tidegate.config.variables import VARIABLE
from tidegate.defaults import kept
from tidegate.defaults.init import draft_config
from tidegate.errors import InputError
from tidegate.pipeline import notices, process, steps
from tidegate.pipeline.job import Flags, Job
from tidegate.pipeline.progress import Progress
from tidegate.pipeline.result import MonitorResult, Result
from tidegate.pipeline.root import Root, digests, overwriting, versions
from tidegate.pipeline.root.history import Entry
from tidegate.pipeline.runner import local, monitoring, preflight, workers
from tidegate.pipeline.runner.run import result_of
from tidegate.records.survey import Survey
from tidegate.sources import databases

if TYPE_CHECKING:
    from tidegate.pipeline.predict.streaming import Models, Predicted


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
        with process.quietly():
            workers.assist(root.config, root.path)
        reason = "This worker only trains. The chief gives the verdict."
        return Result(status="held", reasons=(reason,))

    def lead() -> Result:
        overwriting.refuse_root(root)
        with workers.leading(root.path):
            return local.run(Job(root.config, root, flags), progress)

    return notices.with_notice(root, "run", lead)


def promote(root: Root, number: int, flags: Flags, progress: Progress) -> Result:
    process.isolate(root.config, root.path)
    return local.promote(Job(root.config, root, flags), number, progress)


def rollback(root: Root, to: int | None) -> versions.Restored:
    preflight.check_root_path(root)
    process.isolate(root.config, root.path)
    with process.quietly():
        return versions.rollback(root, to)


@contextlib.contextmanager
def writing(out: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"--out {out} cannot be written: {error.strerror}. Choose another place."
        ) from None


def monitor(
    root: Root, source: str, progress: Progress, *, query: str | None = None
) -> MonitorResult:
    process.set_environment(root.config, root.path)
    job = Job(root.config, root, input=without_password(source), query=query)
    return notices.with_notice(root, "monitor", partial(monitoring.run, job, progress))


def predict(
    root: Root,
    source: str,
    out: str,
    *,
    key: str | None = None,
    verbatim: bool = False,
    query: str | None = None,
    version: int | None = None,
    strict: bool = False,
    accept: Sequence[str] = (),
    keep: Sequence[str] = (),
    explain: int = 0,
    config_file: str | None = None,
    models: "Models | None" = None,
) -> "Predicted":
    """`models` gives an export's loaded model, for a caller that keeps it between calls."""
    from tidegate.pipeline.predict import checking, streaming

    version = versions.chosen(root, version)
    manifest = root.serving.manifest(version)
    config = kept.completed(root.config, manifest.config if manifest else None)
    preflight.check_root_path(root)
    if not is_database(source := without_password(source)):
        digests.existing("INPUT", source)
    reads = [("INPUT", source), ("CONFIG", config_file), *overwriting.read_by(config)]
    overwriting.refuse(out, reads, root)
    # The history is of recent data, and an older version may have been trained on other units.
    history = root.data_history if version == root.serving.current() else None
    with process.quietly():
        done = streaming.predict(
            root.serving.path(version),
            config.data,
            source,
            out,
            key=key,
            verbatim=verbatim,
            features=config.features,
            query=query,
            keep=keep,
            explain=explain,
            standards=checking.Standards(config.drift, history, strict, accept),
            models=models,
        )
    return dataclasses.replace(done, version=version)


def runs(root: Root) -> list[dict[str, Any]]:
    return [_described(root, entry) for entry in root.used().entries()]


def _described(root: Root, entry: Entry) -> dict[str, Any]:
    return {
        **result_of(root, entry).model_dump(mode="json"),
        **entry.figures,
        **entry.model_dump(mode="json", include={"command", "started", "data_digest", "source"}),
        # The first release stored its settings whole.
        "settings": without_secrets(entry.config),
    }
