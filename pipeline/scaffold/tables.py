"""`tidegate init` for tables: a commented config from the data itself."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow.compute as pc

from tidegate import files
from tidegate.components.tables import databases, names, survey
from tidegate.components.tables.formats.blocks import Integers
from tidegate.components.tables.inference import infer, labels, leaks, logs, sample
from tidegate.components.tables.inference.roles import Role
from tidegate.components.tables.inference.sample import TextSample
from tidegate.components.tables.parsing import values
from tidegate.components.tables.parsing.spelling import AmbiguityError
from tidegate.config import Data, database_urls, loading
from tidegate.errors import InputError, did_you_mean
from tidegate.pipeline.scaffold import table_text
from tidegate.pipeline.scaffold.drafts import Draft, InitOptions
from tidegate.records.survey import Survey
from tidegate.wording import quote, some

_LABEL_NAMES = ("label", "target", "class", "y", "outcome")
_MOST_GUESSED_CLASSES = 20
_LEAK = "alone all but decides the label"
_CHOICES = {"decimal": '"," or "."', "date_order": "dmy or mdy"}


def recognises(source: str) -> bool:
    """Files need no recognising: any may be a table, and the reader says best why one is not."""
    return database_urls.is_database(source)


def write_draft(options: InitOptions) -> Draft:
    given = _given(options)
    with databases.fetched_for_now(given) as readable:
        data, roles, surveyed, warnings = _decide(readable, options.overrides)
    data = data.model_copy(update={"train": given.train, "eval": given.eval})
    if any(database_urls.PASSWORD in source for source in (*data.sources, data.eval or "")):
        warnings.append("The config holds no password. Set DB_PASSWORD in the environment.")
    return Draft(table_text.write(data, roles, surveyed, options.out), tuple(warnings))


def _decide(
    data: Data, overrides: Sequence[str]
) -> tuple[Data, dict[str, Role], Survey, list[str]]:
    with _no_config_yet():
        drawn = sample.draw(data)
    data, warnings = _with_label(drawn, _as_the_file_spells(drawn, data))
    roles = _roles(drawn, data)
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

    classes = _classes(drawn, data.label or "")
    warnings += _set_leaks_aside(drawn, classes, roles)
    warnings += [role.warning for role in roles.values() if role.warning]
    with _no_config_yet():
        surveyed, said = _rehearse(data, roles, overrides)
        # Only now is it known which dates can be read.
        may_choose = not data.split_by and "data.split_by" not in given
        if may_choose and (date := _log_date(drawn, classes, roles)):
            data = data.model_copy(update={"split_by": date})
            said.append(
                f"The rows are in order of {quote(date)}, so the newest are held out. If they are "
                "not a log of events, remove data.split_by and train.refit."
            )
    return data, roles, surveyed, [*warnings, *said]


def _given(options: InitOptions) -> Data:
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


def _as_the_file_spells(drawn: TextSample, data: Data) -> Data:
    def spelt(flag: str, name: str) -> str:
        if not (found := names.match([name], drawn.layout.names)):
            hint = did_you_mean(name, drawn.layout.names)
            raise InputError(f"{flag}: {drawn.layout.path} has no column {quote(name)}.{hint}")
        return found[name]

    update = {
        "sheet": drawn.layout.sheet or data.sheet,
        "label": data.label and spelt("--label", data.label),
        "split_by": data.split_by and spelt("--split-by", data.split_by),
        "ignore": tuple(spelt("--ignore", name) for name in data.ignore),
    }
    return data.model_copy(update=update)


def _with_label(drawn: TextSample, data: Data) -> tuple[Data, list[str]]:
    label = data.label or _obvious_label(drawn, {*data.ignore, data.split_by or ""})
    guess = [] if data.label else [f'Took "{label}" as the label. If that is wrong, give --label.']
    settings, warnings = infer.label_settings(drawn, label)
    guessed = {key: settings[key] for key in settings.keys() - data.model_fields_set}
    return data.model_copy(update={"label": label, **guessed}), [*guess, *warnings]


def _roles(drawn: TextSample, data: Data) -> dict[str, Role]:
    roles = infer.roles(drawn, data.model_copy(update={"split_by": None, "ignore": ()}))
    for name in roles.keys() & set(data.ignore):
        roles[name] = Role("other", "left out by --ignore")
    # A date tells a model the season. The groups that it is tested on are all new to it.
    if data.split_by in roles.keys() - table_text.times(roles):
        roles[data.split_by] = Role("other", "it is data.split_by")
    return roles


def _obvious_label(drawn: TextSample, ignored: set[str]) -> str:
    """One with a telling name, or else the last column if it stands out as classes."""
    if drawn.layout.looks_headless:
        raise InputError(
            f"{drawn.layout.path}: the first row looks like data, not a header.\n"
            "Name the columns with --columns, or if it is a header, give --label."
        )
    sizes = {
        name: len(set(labels.classes({}, spellings.to_pylist()).values()))
        for name, text in drawn.columns.items()
        if name not in ignored
        and len(spellings := values.without_markers(text.unique()).drop_null()) <= 100
    }
    candidates = [name for name, size in sizes.items() if 2 <= size <= _MOST_GUESSED_CLASSES]
    telling = [name for name in drawn.columns if names.fold(name) in _LABEL_NAMES]
    if len(telling) == 1 and telling[0] not in ignored:
        return telling[0]
    last = drawn.layout.names[-1]
    if not telling and last in candidates and (sizes[last] == 2 or len(candidates) == 1):
        return last
    likely = some(telling or candidates or drawn.columns, 20)
    raise InputError(
        f"{drawn.layout.path}: which column is to be predicted?\nGive --label, such as {likely}."
    )


def _rehearse(
    data: Data, roles: dict[str, Role], overrides: Sequence[str]
) -> tuple[Survey, list[str]]:
    """Reads all the data as a run will. A column that only a setting can settle is set aside."""
    warnings: list[str] = []
    while True:
        features = {name: each.as_dict() for name, each in infer.features(data, roles).items()}
        # The metric that will be written needs no warning about rare classes.
        tree = {"name": "init", "features": features, "gate": {"metric": "auc"}}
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


def _classes(drawn: TextSample, label: str) -> Integers:
    spellings = drawn.columns[label]
    class_of = labels.classes({}, spellings.unique().to_pylist())
    classes = pc.dictionary_encode(values.each(spellings, class_of.get, spellings.type))
    numbers: Integers = classes.indices.to_numpy()
    return numbers


def _set_leaks_aside(drawn: TextSample, classes: Integers, roles: dict[str, Role]) -> list[str]:
    types = {name: role.type for name, role in roles.items() if role.type}
    found = [name for name in types if leaks.gives_away(drawn.columns[name], types[name], classes)]
    if len(found) == len(types):
        advice = "No feature would be left without such columns, so it stays one."
    else:
        advice = "It is set aside. If it is known before the outcome, list it under `features`."
        for name in found:
            roles[name] = Role("other", f"it {_LEAK}; if known in time, list it as a {types[name]}")
    return [f"{quote(name)} {_LEAK}. {advice}" for name in found]


def _log_date(drawn: TextSample, classes: Integers, roles: dict[str, Role]) -> str | None:
    times = table_text.times(roles)
    return next((n for n in times if logs.is_log(n, drawn.columns[n], classes)), None)
