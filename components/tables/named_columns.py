"""Settings that name a column, checked against the files' headers before any step runs."""

from collections.abc import Iterable

from tidegate.components.tables import names
from tidegate.components.tables.splitting import identity
from tidegate.config import Config
from tidegate.config.features import raw_columns
from tidegate.errors import InputError, did_you_mean
from tidegate.seams.data_kinds import DATA_KINDS
from tidegate.wording import quote, some

# The slice that every model has.
_CLASS = "class"
_OF_AN_IMAGE = ("height", "width", "format")


def refuse_unknown(config: Config) -> None:
    """`config.features` must be settled."""
    data = config.data
    if not (DATA_KINDS[data.kind].has_features or data.image):
        return
    for name in (name for cross in config.model.crosses for name in cross):
        if name not in config.features:
            raise _unknown("model.crosses", name, "among the features", config.features)

    if sliced := [name for slicing in config.gate.slices for name in slicing.by]:
        layouts = identity.layouts(data, data.eval or data.sources)
        present = [name for layout in layouts for name in layout.names]
        known = list(dict.fromkeys([_CLASS, *raw_columns(config.features), *present]))
        known += _OF_AN_IMAGE if data.image else ()
        for name in sliced:
            if names.fold(name) not in map(names.fold, known):
                raise _unknown("gate.slices", name, "a column of the eval data", known)


def _unknown(setting: str, name: str, what: str, known: Iterable[str]) -> InputError:
    cure = did_you_mean(name, known) or f" Choose among {some(known, 30)}."
    return InputError(f"{setting}: {quote(name)} is not {what}.{cure}")
