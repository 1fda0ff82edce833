"""Whether the input of `predict` is broken, and whether that changes the model's answers."""

import dataclasses
import shlex
from collections.abc import Collection, Mapping

import numpy as np

from tidegate.checks import inputs
from tidegate.columns.profiles import Profile
from tidegate.config import Drift
from tidegate.errors import InputError, did_you_mean
from tidegate.records.findings import ACCEPT_COLUMN_FLAG
from tidegate.records.manifest import lacks_private_part
from tidegate.scoring import Columns, Scorer, length, take
from tidegate.wording import first_lines, quote, some

_MOST_SAID = 8
_SAMPLED = 1000
# A fault matters if it moves the answers by this share of their standard deviation.
_MATTERS = 0.2


@dataclasses.dataclass(frozen=True)
class Standards:
    drift: Drift = dataclasses.field(default_factory=Drift)
    history: str | None = None
    """The folder in which the data of earlier runs is remembered."""
    strict: bool = False
    """Whether a broken column is an error even if it does not matter."""
    accept: Collection[str] = ()
    """Columns that may be broken."""


class InputCheck:
    """Keeps an even sample of the rows that go by, to try a fault's effect on."""

    def __init__(self, model: Scorer, standards: Standards) -> None:
        self._model, self._standards = model, standards
        self._names = [column.name for column in model.manifest.columns]
        for name in standards.accept:
            if name not in self._names:
                raise InputError(
                    f"{ACCEPT_COLUMN_FLAG}: the model reads no column {quote(name)}."
                    f"{did_you_mean(name, self._names) or ' Leave it out.'}"
                )
        if standards.strict and lacks_private_part(model.folder):
            raise InputError(
                "--strict cannot check the input: the root's private/ folder is missing, or is "
                "another account's. Restore it, or predict as the root's owner."
            )
        self._random = np.random.default_rng(0)
        self._lots = np.empty(0)
        self._sample: Columns = {}

    def add(self, values: Columns) -> None:
        lots = np.append(self._lots, self._random.random(length(values)))
        kept = np.argsort(lots)[:_SAMPLED]
        self._lots = lots[kept]
        self._sample = {
            name: np.append(self._sample.get(name, values[name][:0]), values[name])[kept]
            for name in self._names
        }

    def warnings(self, found: Mapping[str, Profile], label: str | None) -> list[str]:
        """Raises if a broken column matters, and was not accepted."""
        asked = self._standards
        findings = inputs.check_input(self._model.folder, found, asked.drift, asked.history, label)
        broken = [column.name for column in findings.columns if column.stopped]
        said = dict(zip(broken, findings.problems, strict=True))
        doubted = [name for name in broken if name not in asked.accept]
        stops = self._that_matter(doubted) if doubted and not asked.strict else doubted
        if stops:
            why = "With --strict" if asked.strict else "That changes the answers, so"
            flags = shlex.join(word for name in stops for word in (ACCEPT_COLUMN_FLAG, name))
            cure = (
                f"{why} nothing was written. Correct the data or, if the change is real, "
                f"predict again with {flags}."
            )
            lines = first_lines(map(said.__getitem__, stops), _MOST_SAID, " that are broken")
            raise InputError("\n".join([*lines, cure]))
        return [
            *(f"Accepted: {said[name]}" for name in broken if name in asked.accept),
            *first_lines(map(said.__getitem__, doubted), _MOST_SAID, " that are broken"),
            *([f"The answers depend little on {some(doubted)}."] if doubted else []),
        ]

    def _that_matter(self, names: list[str]) -> list[str]:
        """By the answers with the column as it is, against those with values as in training.

        Importances cannot say: old versions have none, and a column of little importance may
        still upset a linear model once it is a thousand times larger.
        """
        size = max(len(self._lots), _SAMPLED // 4)
        given = take(self._sample, np.arange(size) % len(self._lots))
        drawn = inputs.usual_values(self._model.folder, size, self._random)
        usual = {name: drawn.get(name, own).astype(own.dtype) for name, own in given.items()}
        mended = given | {name: usual[name] for name in names}
        sound, varied = (self._model.explained_outputs(rows)[1] for rows in (mended, usual))
        # Those of one period may be nearly all alike.
        variance = max(sound.var(axis=0).sum(), varied.var(axis=0).sum())

        def matters(rows: Columns) -> bool:
            change = np.square(self._model.explained_outputs(rows)[1] - sound).mean(axis=0).sum()
            return not change <= _MATTERS**2 * variance  # Or is not finite.

        if not matters(given):
            return []
        return [name for name in names if matters(mended | {name: given[name]})] or names
