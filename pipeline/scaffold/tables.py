"""`tidegate init` for tables: a commented config from the data itself."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow.compute as pc

from tidegate.components.tables import column_types, names, survey
from tidegate.components.tables.inference import infer, labels, leaks, sample
from tidegate.components.tables.inference.roles import Role
from tidegate.components.tables.inference.sample import TextSample
from tidegate.components.tables.parsing import values
from tidegate.components.tables.parsing.spelling import AmbiguityError
from tidegate.config import Config, Data
from tidegate.errors import InputError, did_you_mean
from tidegate.pipeline.scaffold.drafts import Draft, InitOptions, path_from, scalar
from tidegate.records.survey import Survey
from tidegate.wording import quote, some

_LABEL_NAMES = ("label", "target", "class", "y", "outcome")
_MOST_GUESSED_CLASSES = 20
_CHOICES = {"decimal": '"," or "."', "date_order": "dmy or mdy"}


def recognises(source: str) -> bool:
    """Any text may be a table, and the reader says best why some is not."""
    return True


def write_draft(options: InitOptions) -> Draft:
    data = Data(
        train=options.source,
        eval=options.eval_source,
        label=options.label,
        columns=tuple(options.columns) if options.columns else None,
        max_bad_rows=options.max_bad_rows,
    )
    with _no_config_yet():
        drawn = sample.draw(data)
    ignored = _ignored(options.ignore, drawn)
    warnings = []
    if data.label is None:
        label = _obvious_label(drawn, ignored)
        warnings.append(f'Took "{label}" as the label. If that is wrong, give --label.')
    else:
        label = names.match([data.label], drawn.layout.names)[data.label]
    data = data.model_copy(update={"label": label})

    roles = infer.roles(drawn, data)
    roles.update({name: Role("other", "left out by --ignore") for name in roles.keys() & ignored})
    key = next((name for name, role in roles.items() if role.can_be_key), None)
    roles = {name: role for name, role in roles.items() if name != key}
    missing = tuple(sorted({text for role in roles.values() for text in role.placeholders}))
    if missing:
        spellings = " and ".join(map(quote, missing))
        warnings.append(f"Took {spellings} among numbers and dates to mean missing.")
    data = data.model_copy(update={"key": key, "missing": missing})

    with _no_config_yet():
        found, doubts = _rehearse(data, roles)
    leaking = _leaking(drawn, label, roles)
    warnings += [f"{doubt} Until then the column is set aside." for doubt in doubts]
    warnings += [
        f'"{name}" alone all but decides the label. If it is not known at the time of a '
        "prediction, remove it from the features."
        for name in leaking
    ]
    lines = [
        f"# {sum(found.labels.values()):,} rows; {_shares(found.labels)}.",
        *_data_section(data, roles, found, options.out),
        "",
        *_features_section(roles, leaking),
        "",
        *_training_and_gate(found.labels),
    ]
    return Draft("\n".join(lines) + "\n", (*warnings, *found.warnings))


@contextlib.contextmanager
def _no_config_yet() -> Iterator[None]:
    """The reader's errors name settings, which the user of `init` has nowhere to write."""
    try:
        yield
    except InputError as error:
        flags = "--label, --columns or --max-bad-rows"
        raise InputError(f"{error}\nFor init, a setting is a flag: {flags}.") from None


def _ignored(ignore: Sequence[str], drawn: TextSample) -> set[str]:
    spelt = names.match(ignore, drawn.layout.names)
    for name in ignore:
        if name not in spelt:
            hint = did_you_mean(name, drawn.layout.names)
            raise InputError(f'--ignore: {drawn.layout.path} has no column "{name}".{hint}')
    return set(spelt.values())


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


def _rehearse(data: Data, roles: dict[str, Role]) -> tuple[Survey, list[AmbiguityError]]:
    """Reads all the data as a run will. A column that only a setting can settle is set aside."""
    doubts: list[AmbiguityError] = []
    while True:
        config = Config.model_validate(
            # Rare classes are seen to below, and need no warning about accuracy.
            {"name": "init", "data": data, "gate": {"metric": "f1"}}
            | {"features": infer.features(data, roles)}
        )
        try:
            return survey.survey(config), doubts
        except AmbiguityError as doubt:
            doubts.append(doubt)
            name = names.match([doubt.column], list(roles))[doubt.column]
            choice = f"set data.{doubt.setting} to {_CHOICES[doubt.setting]}"
            roles[name] = Role("other", f"{choice}, then list it as a {roles[name].type}")


def _leaking(drawn: TextSample, label: str, roles: dict[str, Role]) -> list[str]:
    spellings = drawn.columns[label]
    class_of = labels.classes({}, spellings.unique().to_pylist())
    classes = pc.dictionary_encode(values.each(spellings, class_of.get, spellings.type))
    return [
        name
        for name, role in roles.items()
        if role.type
        and leaks.gives_away(drawn.columns[name], role.type, classes.indices.to_numpy())
    ]


def _shares(counts: dict[str, int]) -> str:
    if len(counts) > 3:
        return f"{len(counts):,} classes"
    total = sum(counts.values())
    return ", ".join(f"{n / total:.1%} {quote(name)}" for name, n in counts.items())


def _data_section(data: Data, roles: dict[str, Role], found: Survey, out: Path) -> Iterator[str]:
    yield "data:"
    yield f"  train: {path_from(out, data.train)}"
    if data.eval:
        yield f"  eval: {path_from(out, data.eval)}"
    else:
        yield "  # With no `eval`, a fifth of the rows is held out for the gate."
    if data.columns:
        yield f"  columns: [{', '.join(map(scalar, data.columns))}]"
    yield f"  label: {scalar(data.label or '')}"
    if labels.is_lopsided(found.labels) and (positive := labels.positive(None, found.labels)):
        yield f"  positive: {scalar(positive)}  # the rare class, which the model is to find"
    if data.key:
        yield f"  key: {scalar(data.key)}  # returned with each prediction, never a feature"
    if data.missing:
        yield f"  missing: [{', '.join(map(scalar, data.missing))}]  # among numbers and dates"
    if data.max_bad_rows:
        yield f"  max_bad_rows: {data.max_bad_rows}"
    times = (name for name, r in roles.items() if r.type and column_types.of(r.type).IS_TIME)
    if date := next(times, None):
        yield f"  # split_by: {scalar(date)}  # to test on the newest rows, not on random ones"


def _features_section(roles: dict[str, Role], leaking: list[str]) -> Iterator[str]:
    yield "features:"
    for name, role in roles.items():
        if role.type:
            reason = "this alone all but decides the label" if name in leaking else role.reason
            yield f"  {scalar(name)}: {role.type}{_comment(reason)}"
    if aside := {name: role for name, role in roles.items() if not role.type}:
        yield "  # Set aside:"
        yield from (f"{_comment(f'{scalar(name)}: {role.reason}')}" for name, role in aside.items())


def _training_and_gate(counts: dict[str, int]) -> list[str]:
    if not labels.is_lopsided(counts):
        return [
            "gate:",
            "  # With no floor, a model must beat always guessing the commonest class.",
            "  # min_accuracy: 0.8",
            "  max_regression: 0.005  # how far a model may fall below the one in service",
        ]
    if len(counts) == 2:
        training = "threshold: auto  # the one with the best F1 on the validation split"
        metric = "f1"
    else:
        training = "class_weights: balanced  # each class counts the same in training"
        metric = "mean_class_accuracy"
    return [
        "# One class has over 90% of the rows, so always naming it would look accurate.",
        "train:",
        f"  {training}",
        "gate:",
        f"  metric: {metric}",
        "  max_regression: 0.02  # few examples of a class make this metric noisy",
    ]


def _comment(text: str) -> str:
    return f"  # {''.join(c if c.isprintable() else ' ' for c in text)}" if text else ""
