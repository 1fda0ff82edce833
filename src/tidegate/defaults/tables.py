"""The defaults of a table, from a sample of its rows and then one pass over all of them."""

import dataclasses
import shlex
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from tidegate import names
from tidegate.columns import COLUMN_TYPES, values
from tidegate.columns.cells import AmbiguityError
from tidegate.columns.roles import Role, matching
from tidegate.columns.text.read import is_spelt
from tidegate.config import Config, Data, loading
from tidegate.config.features import raw_columns
from tidegate.dataset import survey
from tidegate.dataset.sample import TextSample
from tidegate.defaults import column_roles, inference, second_types, table_label, table_split
from tidegate.defaults.inference import Inference
from tidegate.defaults.table_label import as_numbers
from tidegate.defaults.table_split import Entity
from tidegate.errors import InputError
from tidegate.records.dataset import Survey
from tidegate.targets import TARGETS
from tidegate.targets.base import Target
from tidegate.wording import quote

_CHOICES = {"decimal": '"," or "."', "date_order": "dmy or mdy"}

_FEW_ENTITIES, _MANY_TIMES = 50, 100

# Past this, a quarter more rows gain too little for the time that they take.
_ROWS_TO_REFIT = 100_000

_LEAK = "alone all but decides the label"
IF_A_LEAK = "Take out of `features` whatever is not known before the outcome."


def choose(found: Inference) -> None:
    drawn = table_label.draw(found)
    table_label.choose(found, drawn)
    data = table_label.as_spelt(found.config.data, drawn.layout.names)
    roles = _roles(drawn, data)
    if data.time:
        roles |= _entity_and_time(drawn, roles, found.config)
    _choose_key_and_missing(found, roles)
    label = table_label.of_rows(drawn, found.config.data)
    entities = table_split.find_entities(drawn.columns, _usable(roles, data, drawn), label)
    if "features" in found.open:
        # The id of a shop or a product stays in a log, since the same ones recur.
        _set_ids_aside(roles, [each for each in entities if each.is_person or each.fixes_label])
        if not (found.config.related or any(role.type for role in roles.values())):
            barred = {*data.ignore, data.split_by, found.config.data.key, *drawn.lacking}
            barred |= {each.column for each in entities}
            roles |= _as_text(drawn, roles, barred)
        found.warnings += _set_leaks_aside(TARGETS[found.config.data.task], drawn, label, roles)
        roles |= second_types.choose(found, drawn, label, roles, entities)
        found.warnings += [r.warning for r in roles.values() if r.warning and not r.can_be_key]

    surveyed = None
    while surveyed is None:
        # Only a pass over all rows shows which dates can be read.
        trial = dataclasses.replace(found, settings={}, reasons={})
        date = table_split.log_date(drawn, label, roles)
        entity = table_split.entity_to_hold_out(entities, date)
        if entity and "data.split_by" in found.open:
            _set_ids_aside(roles, [entity])
        table_split.choose(trial, entity, date)
        # Listed features leave nothing to be decided by their values, and a large table is slow.
        is_large = drawn.rows > len(label)
        only_labels = found.before_run and is_large and "features" not in found.open
        read = survey.of_labels if only_labels else survey.survey
        surveyed = _trial_survey(trial, roles, data.split_by, read)
    found.warnings += table_split.choose(found, entity, date)
    _choose_features(found, roles)
    found.choose("model.name", "auto", "trees, a network, a kernel and a linear model, blended")
    _choose_refit(found, surveyed, table_split.date_columns(roles))
    inference.choose_positive(found, surveyed)
    inference.choose_for_rare_class(found, surveyed)
    inference.choose_checks(found, surveyed)
    found.survey = surveyed
    found.summary = f"{surveyed.rows['train']:,} rows; {inference.label_summary(surveyed)}."


def _choose_refit(found: Inference, survey: Survey, dates: Collection[str]) -> None:
    config = found.config
    if names.match([config.data.split_by or ""], list(dates)):
        found.choose("train.refit", True, "what is served has learnt from the newest rows too")
    elif config.model.is_blend and not config.data.eval and survey.rows["train"] <= _ROWS_TO_REFIT:
        found.choose("train.refit", True, "what is served has learnt from the eval rows too")


def _roles(drawn: TextSample, data: Data) -> dict[str, Role]:
    roles = column_roles.roles(drawn, data)
    for name in roles.keys() & set(data.ignore):
        roles[name] = Role("other", "it is in data.ignore")
    # A date stays a feature, for its season. A group does not: every eval group is new.
    if data.split_by in roles.keys() - table_split.date_columns(roles):
        roles[data.split_by] = Role("other", "it is data.split_by")
    for name, role in roles.items():
        if name not in data.ignore and _names_images(drawn.columns[name], role):
            warning = (
                f"{quote(name)} names image files, which a table's model does not look at. To "
                f"learn from the images instead, set data.image (init --image {shlex.quote(name)})."
            )
            can_be_key = len(drawn.columns[name].unique()) == len(drawn.columns[name])
            roles[name] = Role("other", "it names image files", (), can_be_key, warning=warning)
    return roles


def _entity_and_time(drawn: TextSample, roles: dict[str, Role], config: Config) -> dict[str, Role]:
    """Those of them that a model would learn by heart."""
    data, found = config.data, {}
    for name in names.match(data.entity, list(roles)).values():
        if len(drawn.columns[name].unique()) > _FEW_ENTITIES:
            found[name] = Role("other", "it is data.entity")
    for name in names.match([data.time or ""], list(roles)).values():
        if config.related and len(drawn.columns[name].unique()) < _MANY_TIMES:
            found[name] = Role("other", "it is data.time, and has too few values to show a season")
    return found


def _usable(roles: dict[str, Role], data: Data, drawn: TextSample) -> dict[str, Role]:
    return {n: role for n, role in roles.items() if n not in {*data.ignore, *drawn.lacking}}


def _names_images(text: pa.Array, role: Role) -> bool:
    """A few files that repeat, such as icons, are a category like any other."""
    named = matching(text, r"(?i)\.(jpe?g|png|gif|bmp|webp|tiff?)$")
    return role.type != "category" and len(named) > pc.sum(pc.not_equal(text, "")).as_py() * 0.9


def _choose_key_and_missing(found: Inference, roles: dict[str, Role]) -> None:
    read = set(names.match(list(raw_columns(found.config.features)), list(roles)).values())
    keys = [name for name, role in roles.items() if role.can_be_key and name not in read]
    if "features" in found.open:
        found.warnings += [roles[name].warning for name in keys if roles[name].warning]
    if keys:
        found.choose("data.key", keys[0], "returned with each prediction, never a feature")
    spellings = {text for n in read or roles for text in roles[n].placeholders}
    if spellings and "data.missing" in found.open:
        found.choose("data.missing", sorted(spellings), "among numbers and dates")
        taken = " and ".join(map(quote, sorted(spellings)))
        found.warnings.append(f"Took {taken} among numbers and dates to mean missing.")


def _set_ids_aside(roles: dict[str, Role], entities: Sequence[Entity]) -> None:
    for each in entities:
        if roles[each.column].type:
            cure = "to learn each one's own effect, list it as a category"
            roles[each.column] = Role("identifier", f"it says whom a row is about; {cure}")


def _as_text(drawn: TextSample, roles: dict[str, Role], barred: set[str | None]) -> dict[str, Role]:
    """With no other feature, columns such as addresses or names are read as text."""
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


def _choose_features(found: Inference, roles: dict[str, Role]) -> None:
    if "features" not in found.open:
        return
    has_none = found.config.related and not any(role.type for role in roles.values())
    inferred = {} if has_none else column_roles.features(found.config.data, roles)
    tree = {"features": {name: feature.as_dict() for name, feature in inferred.items()}}
    for edit in found.feature_edits:
        loading.override(tree, edit)
    found.choose("features", tree["features"])
    for name, role in roles.items():
        if role.type and found.config.features.get(name) == inferred[name]:
            found.reasons[f"features.{name}"] = role.reason
    read = raw_columns(found.config.features)
    found.set_aside = {n: r.reason for n, r in roles.items() if not r.type and n not in read}


def _trial_survey(
    trial: Inference, roles: dict[str, Role], split_by: str | None, read: Callable[[Config], Survey]
) -> Survey | None:
    """Reads all the data as a run will. None if that has changed `roles`, to be tried again."""
    listed = names.match(list(raw_columns(trial.config.features)), list(roles)).values()
    _choose_features(trial, roles)
    try:
        return read(trial.config)
    except AmbiguityError as ambiguity:
        name = names.match([ambiguity.column], list(roles)).get(ambiguity.column)
        if name is None or not roles[name].type or name in (split_by, *listed):
            raise
        trial.warnings.append(f"{ambiguity} Until then the column is set aside.")
        choice = f"set data.{ambiguity.setting} to {_CHOICES[ambiguity.setting]}"
        roles[name] = Role("other", f"{choice}, then list it as a {roles[name].type}")
    except InputError:
        # The sample is of the training data, and eval may come from another program.
        unfixed = {name: _without_spelling(role) for name, role in roles.items()}
        if listed or unfixed == roles:
            raise
        roles.update(unfixed)
    return None


def _without_spelling(role: Role) -> Role:
    """So that each file shows its own decimal mark and order of dates."""
    settings = {key: value for key, value in role.settings.items() if key not in _CHOICES}
    return dataclasses.replace(role, settings=settings)


def _set_leaks_aside(
    target: Target, drawn: TextSample, label: npt.NDArray[Any], roles: dict[str, Role]
) -> list[str]:
    """Changes `roles`, and returns warnings."""
    types = {name: role.type for name, role in roles.items() if role.type}
    if not types:
        return []
    known = ~np.isnan(label)
    columns = {
        name: values.without_markers(drawn.columns[name]).filter(pa.array(known)) for name in types
    }
    numeric = [name for name in types if COLUMN_TYPES[types[name]].is_numeric]
    columns |= {name: as_numbers(columns[name]) for name in numeric}
    measured = target.leaks(columns, label[known])

    found = [name for name, leak in measured.items() if leak.gives_away]
    if len(found) == len(types):
        advice = "No feature would be left without such columns, so it stays one."
    else:
        advice = "It is set aside. If it is known before the outcome, list it under `features`."
        for name in found:
            roles[name] = Role("other", f"it {_LEAK}; if known in time, list it as a {types[name]}")
    warnings = [f"{quote(name)} {_LEAK}. {advice}" for name in found]
    if possible := target.possible_leak(columns, label[known], measured):
        warnings.append(f"{possible} {IF_A_LEAK}")
    return warnings
