"""`tidegate init` for tables: a commented config from the data itself."""

import contextlib
import dataclasses
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from tidegate import files
from tidegate.components.tables import databases, names, survey
from tidegate.components.tables.column_types.text import is_spelt
from tidegate.components.tables.inference import infer, logs
from tidegate.components.tables.inference.roles import Role, matching
from tidegate.components.tables.inference.sample import TextSample
from tidegate.components.tables.parsing.spelling import AmbiguityError
from tidegate.config import Data, database_urls, loading
from tidegate.errors import InputError
from tidegate.pipeline.scaffold import table_label, table_leaks, table_text
from tidegate.pipeline.scaffold.drafts import Draft, InitOptions
from tidegate.records.survey import Survey
from tidegate.targets import TARGETS
from tidegate.wording import quote

_CHOICES = {"decimal": '"," or "."', "date_order": "dmy or mdy"}


def recognises(source: str) -> bool:
    """Files need no recognising: any may be a table, and the reader says best why one is not."""
    return database_urls.is_database(source)


def write_draft(options: InitOptions) -> Draft:
    asked = given(options)
    with databases.fetched_for_now(asked) as readable:
        data, roles, surveyed, warnings = _decide(readable, options.overrides)
    data = data.model_copy(update={"train": asked.train, "eval": asked.eval})
    return Draft(table_text.write(data, roles, surveyed, options.out), tuple(warnings))


def _decide(
    data: Data, overrides: Sequence[str]
) -> tuple[Data, dict[str, Role], Survey, list[str]]:
    with _no_config_yet():
        drawn = table_label.draw(data)
    data, warnings = table_label.with_label(drawn, data, overrides)
    roles = _roles(drawn, data)
    warnings += [role.warning for role in roles.values() if role.can_be_key and role.warning]
    # A setting outranks a guess, even if it is null.
    given = {override.partition("=")[0].strip() for override in overrides}
    if "data.key" not in given:
        key = next((name for name, role in roles.items() if role.can_be_key), None)
        data = data.model_copy(update={"key": key})
        roles = {name: role for name, role in roles.items() if name != key}
    found = {text for role in roles.values() for text in role.placeholders}
    if found and "data.missing" not in given:
        spellings = " and ".join(map(quote, sorted(found)))
        warnings.append(f"Took {spellings} among numbers and dates to mean missing.")
        data = data.model_copy(update={"missing": tuple(sorted(found))})

    label = table_label.of_rows(drawn, data)
    warnings += table_leaks.set_aside(drawn, label, roles)
    warnings += [role.warning for role in roles.values() if role.warning and not role.can_be_key]
    with _no_config_yet():
        surveyed, said = _rehearse(data, roles, overrides)
        # Only now is it known which dates can be read.
        may_choose = not data.split_by and "data.split_by" not in given
        if may_choose and (date := _log_date(drawn, label, roles)):
            data = data.model_copy(update={"split_by": date})
            said.append(
                f"The rows are in order of {quote(date)}, so the newest are held out. If they are "
                "not a log of events, remove data.split_by and train.refit."
            )
    return data, roles, surveyed, [*warnings, *said]


def given(options: InitOptions) -> Data:
    """The flags, and the settings for reading that come with `--set`."""
    flags = {
        "label": options.label,
        "columns": options.columns,
        "ignore": options.ignore,
        "split_by": options.split_by,
        "max_bad_rows": options.max_bad_rows,
    }
    paths = {"train": options.source, "eval": options.eval_source}
    tree: dict[str, Any] = {"data": {key: flags[key] for key in flags if flags[key]} | paths}
    for override in options.overrides:
        loading.override(tree, override)
    given = tree.get("data", {})
    # A config must have a label, and this one may yet be guessed.
    data = loading.from_tree({"name": "init", "data": {"label": "", **given}}).data
    # Files keep the names that the user gave them, for the sake of messages.
    kept = {
        key: path
        for key, path in paths.items()
        if path and given.get(key) == path and not files.is_remote(path)
    }
    return data.model_copy(update={"label": given.get("label"), **kept})


@contextlib.contextmanager
def _no_config_yet() -> Iterator[None]:
    """The reader's errors name settings, which the user of `init` has nowhere to write."""
    try:
        yield
    except InputError as error:
        flags = "--set KEY=VALUE, or --label, --columns or --max-bad-rows"
        raise InputError(f"{error}\nGive init a setting with {flags}.") from None


def _roles(drawn: TextSample, data: Data) -> dict[str, Role]:
    roles = infer.roles(drawn, data.model_copy(update={"split_by": None, "ignore": ()}), True)
    for name in roles.keys() & set(data.ignore):
        roles[name] = Role("other", "left out by --ignore")
    # A date tells a model the season. The groups that it is tested on are all new to it.
    if data.split_by in roles.keys() - table_text.times(roles):
        roles[data.split_by] = Role("other", "it is data.split_by")
    for name, role in roles.items():
        if name not in data.ignore and _names_images(drawn.columns[name], role):
            warning = (
                f"{quote(name)} names image files, which a table's model does not look at. To "
                f"learn from the images instead, give --image {shlex.quote(name)}."
            )
            can_be_key = len(drawn.columns[name].unique()) == len(drawn.columns[name])
            roles[name] = Role("other", "it names image files", (), can_be_key, warning=warning)
    if not any(role.type for role in roles.values()):
        roles |= _last_resort(drawn, roles, {*data.ignore, data.split_by or "", *drawn.lacking})
    return roles


def _names_images(text: pa.Array, role: Role) -> bool:
    """A few files that come again and again, such as icons, are a category like any other."""
    named = matching(text, r"(?i)\.(jpe?g|png|gif|bmp|webp|tiff?)$")
    return role.type != "category" and len(named) > pc.sum(pc.not_equal(text, "")).as_py() * 0.9


def _last_resort(drawn: TextSample, roles: dict[str, Role], barred: set[str]) -> dict[str, Role]:
    """With nothing else to learn from, the spelling of an address or a name must be what counts."""
    for role in roles.values():
        if role.warning:
            raise InputError(
                f"{drawn.layout.path}: there is no column to learn from.\n{role.warning}"
            )
    return {
        name: Role("text", "read by its spelling, since there is nothing else to learn from")
        for name, role in roles.items()
        if name not in barred and role.kind != "constant" and is_spelt(name, drawn.columns[name])
    }


def _rehearse(
    data: Data, roles: dict[str, Role], overrides: Sequence[str]
) -> tuple[Survey, list[str]]:
    """Reads all the data as a run will. A column that only a setting can settle is set aside."""
    warnings: list[str] = []
    while True:
        features = {name: each.as_dict() for name, each in infer.features(data, roles).items()}
        # The metric that will be written needs no warning about rare classes.
        gate = {"metric": "auc"} if TARGETS[data.task].has_classes else {}
        tree = {"name": "init", "features": features, "gate": gate}
        config = loading.from_tree({**tree, "data": data.as_dict()}, overrides)
        try:
            # With this `data`, messages name the files as the user did.
            found = survey.survey(config.model_copy(update={"data": data}))
        except AmbiguityError as doubt:
            name = names.match([doubt.column], list(roles)).get(doubt.column)
            if name is None or not roles[name].type or name == data.split_by:
                raise
            warnings.append(f"{doubt} Until then the column is set aside.")
            choice = f"set data.{doubt.setting} to {_CHOICES[doubt.setting]}"
            roles[name] = Role("other", f"{choice}, then list it as a {roles[name].type}")
        except InputError:
            # The sample is of the training data, and eval may come from another program.
            unfixed = {name: _without_spelling(role) for name, role in roles.items()}
            if unfixed == roles:
                raise
            roles.update(unfixed)
        else:
            return found, [*warnings, *found.warnings]


def _without_spelling(role: Role) -> Role:
    """So that each file shows its own decimal mark and order of dates."""
    settings = {key: value for key, value in role.settings.items() if key not in _CHOICES}
    return dataclasses.replace(role, settings=settings)


def _log_date(drawn: TextSample, label: npt.NDArray[Any], roles: dict[str, Role]) -> str | None:
    times = table_text.times(roles)
    return next((n for n in times if logs.is_log(n, drawn.columns[n], label)), None)
