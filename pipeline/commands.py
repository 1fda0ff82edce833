"""What each command does. Nothing here prints.

The command line and the Python API's worker both call these, so they give the same results. A
command has its process to itself, and sets it up.
"""

import contextlib
import dataclasses
import os
import traceback
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from tidegate import defaults, files
from tidegate.config import Config, without_secrets
from tidegate.config.database_urls import is_database, without_password
from tidegate.config.related import named_source
from tidegate.config.section import VARIABLE
from tidegate.errors import InputError, RootBusyError, writing_out
from tidegate.pipeline import notifications, overrides, process, steps
from tidegate.pipeline.job import Flags, Job
from tidegate.pipeline.progress import Progress
from tidegate.pipeline.result import MonitorResult, Predictions, Result, RollbackResult
from tidegate.pipeline.root import Root, digests, overwriting, versions
from tidegate.pipeline.runner import local, workers
from tidegate.records.dataset import Survey
from tidegate.records.manifest import Manifest
from tidegate.sources import databases, related


def open_root(
    command: str,
    config: Config,
    path: str | None,
    overridden: Iterable[str],
    number: int | None = None,
) -> Root:
    """`overridden` are dotted keys. `number` is the run or version that the command is about."""
    root = Root.of(config, path)
    overrides.refuse_ignored(command, root, overridden, number)
    return root


def failure(error: Exception, kind: type[Result] = Result) -> Result:
    """The result of a command that has raised. A fault's traceback goes to a log."""
    result = kind.of_error(error)
    if not isinstance(error, InputError | RootBusyError):
        with (
            contextlib.suppress(OSError),
            open(process.temporary_log(), "a", encoding="utf-8") as log,
        ):
            traceback.print_exception(error, file=log)
            result = result.model_copy(update={"log": log.name})
    return result


def init(source: str, out: Path, *, force: bool, **options: Any) -> Sequence[str]:
    """Writes a config, and returns the warnings. The options are those of `draft_config`."""
    if out.exists() and not (force and out.suffix in (".yaml", ".yml")):
        raise InputError(f"{out} exists. Choose another --out, or replace a config with --force.")
    source = without_password(source)
    if held_out := options.get("eval_source"):
        options["eval_source"] = without_password(held_out)
    reads = [("DATA", source), ("--eval", options.get("eval_source"))]
    reads += [("--related", named_source(each)[1]) for each in options.get("related", ())]
    for key, data in reads:
        if data and not is_database(data):
            digests.existing(key, data)
    settings = (setting.partition("=") for setting in options.get("overrides", ()))
    reads += [(key, value) for key, _, value in settings if os.path.isfile(value)]
    overwriting.refuse(str(out), reads)
    # It loads the reader and every type of column, which `--help` and `runs` do not need.
    from tidegate.defaults.init import draft_config

    draft = draft_config(source, out=out, **options)
    with writing_out(out):
        files.write(str(out), draft.text)
    named = dict.fromkeys(VARIABLE.findall(draft.text))
    if unset := ", ".join(name for name in named if name not in os.environ):
        return [*draft.warnings, f"The config holds no secret. Set {unset} in the environment."]
    return draft.warnings


def check(config: Config) -> Survey:
    steps.of(config)  # Validates the user's own steps.
    found = defaults.with_kind(config)
    with related.fetched_for_now(found.config) as found.config:
        digests.data_files(found.config)
        survey = defaults.survey(found)
    return survey.model_copy(update={"warnings": tuple(map(databases.by_setting, survey.warnings))})


def run(root: Root, progress: Progress, **flags: Any) -> Result:
    """The keywords are the fields of `Flags`."""
    process.set_environment(root.config, root.path)
    if workers.is_non_chief():
        with process.quietly():
            workers.train_with_chief(root.config, root.path)
        reason = "This worker only trains. The chief gives the verdict."
        return Result(status="held", reasons=(reason,))

    def work() -> Result:
        overwriting.refuse_root(root)
        with workers.as_chief(root.path):
            return local.run(Job(root.config, root, Flags(**flags)), progress)

    return notifications.after(root, "run", work)


def promote(root: Root, number: int, progress: Progress, *, skip_comparison: bool) -> Result:
    process.disable_gce_check(root.config, root.path)
    job = Job(root.config, root, Flags(skip_comparison=skip_comparison))
    return local.promote(job, number, progress)


def rollback(root: Root, to: int | None) -> RollbackResult:
    root.check_path()
    process.disable_gce_check(root.config, root.path)
    with process.quietly():
        return versions.rollback(root, to)


def runs(root: Root) -> list[dict[str, Any]]:
    """The history, as `runs --json` gives it."""
    own_fields = {"command", "started", "data_digest", "source"}
    return [
        {
            **root.result_of(entry).model_dump(mode="json"),
            **entry.figures,
            **entry.model_dump(mode="json", include=own_fields),
            # The first release stored its settings whole.
            "settings": without_secrets(entry.config),
        }
        for entry in root.existing().entries()
    ]


def report(root: Root, number: int | None) -> str:
    """The path of a run's report. By default the newest that there is."""
    for entry in reversed(root.existing().entries()):
        if number in (None, entry.number) and (path := root.result_of(entry).report):
            return path
    raise InputError("There is no such report. `tidegate runs` lists the runs.")


def monitor(
    root: Root,
    source: str,
    progress: Progress,
    *,
    query: str | None = None,
    version: int | None = None,
) -> MonitorResult:
    process.set_environment(root.config, root.path, source)
    job = Job(root.config, root, input=without_password(source), query=query, version=version)
    return notifications.after(root, "monitor", partial(local.monitor, job, progress))


def predict(
    root: Root,
    source: str,
    out: str,
    *,
    version: int | None = None,
    strict: bool = False,
    accept: Sequence[str] = (),
    config_file: str | None = None,
    at: str | None = None,
    **options: Any,
) -> Predictions:
    """The options are those of `prediction.predict`."""
    from tidegate.pipeline import export_inputs, prediction

    version = versions.chosen(root, version)
    manifest, source = root.serving.manifest(version), without_password(source)
    config = _for_input(root, manifest, source, out, config_file)
    # The history is of recent data, and an older version may have been trained on other units.
    history = root.data_history if version == root.serving.current() else None
    columns = [name for name in accept if name not in config.related]
    options["check_settings"] = prediction.CheckSettings(
        config.checked_drift, history, strict, columns
    )
    export = root.serving.path(version)
    with process.quietly():
        if manifest and (config.made_columns or config.data.predict or at):
            query = options.pop("query", None)
            with export_inputs.made(config, manifest, source, query, at, accept) as made:
                done = export_inputs.predict(made, export, out, **options)
        else:
            done = prediction.predict(
                export, config.data, source, out, features=config.features, **options
            )
    return dataclasses.replace(done, version=version)


def features(
    root: Root,
    source: str,
    out: str,
    *,
    version: int | None = None,
    query: str | None = None,
    at: str | None = None,
    accept: Sequence[str] = (),
    config_file: str | None = None,
) -> Predictions:
    """Writes the inputs of a version's export or, before there is one, those of the config."""
    from tidegate.pipeline import export_inputs

    if version or root.serving.current():
        version = versions.chosen(root, version)
    manifest, source = root.serving.manifest(version), without_password(source)
    config = _for_input(root, manifest, source, out, config_file)
    with export_inputs.made(config, manifest, source, query, at, accept) as made:
        return dataclasses.replace(export_inputs.write(made, out), version=version)


def _for_input(
    root: Root, manifest: Manifest | None, source: str, out: str, config_file: str | None
) -> Config:
    """The config by which a version reads an input. Raises at a bad input or output path."""
    config = defaults.completed(root.config, manifest.config if manifest else None)
    root.check_path()
    for key, path in {"INPUT": source, **config.related_sources}.items():
        if not is_database(path):
            digests.existing(key, path)
    reads = [("INPUT", source), ("CONFIG", config_file), *overwriting.read_by(config)]
    reads += root.config.related_sources.items()  # Some may be newer than the version.
    overwriting.refuse(out, reads, root)
    return config
