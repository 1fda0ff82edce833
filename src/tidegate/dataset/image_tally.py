"""What reading found, added up over workers, and the refusals and warnings that follow."""

import collections
import dataclasses
from collections import Counter
from collections.abc import Collection, Iterable

from tidegate import wording
from tidegate.dataset.image_ingestion import Example, Reader
from tidegate.errors import InputError, did_you_mean
from tidegate.records.dataset import IMAGE_LABEL, NO_CLASS, SPLITS, Split
from tidegate.sources.images.folders import ImageFiles

_SHOWN = 10


@dataclasses.dataclass
class ImageCounts:
    counts: dict[Split, Counter[str]] = dataclasses.field(
        default_factory=lambda: {split: Counter() for split in SPLITS}
    )
    converted: Counter[str] = dataclasses.field(default_factory=Counter)
    """By format, the images that an exported model could not read as they were."""
    bad: list[str] = dataclasses.field(default_factory=list)
    flat: list[str] = dataclasses.field(default_factory=list)
    """The names of the images that are all one colour."""
    label_values: list[float] = dataclasses.field(default_factory=list)
    """The labels of the training split, where they are not classes."""

    @classmethod
    def starting(cls, sources: Iterable[ImageFiles]) -> "ImageCounts":
        return cls(bad=[row for source in sources for row in source.bad])

    def count(self, result: Example | str) -> None:
        if isinstance(result, str):
            self.bad.append(result)
            return
        self.counts[result.split][result.label] += 1
        if result.split == "train" and IMAGE_LABEL in result.features:
            self.label_values.append(float(result.features[IMAGE_LABEL]))
        if not result.picture.servable:
            self.converted[result.picture.format] += 1
        if result.picture.flat:
            self.flat.append(result.name)

    def add(self, other: "ImageCounts") -> None:
        for split in SPLITS:
            self.counts[split].update(other.counts[split])
        self.converted.update(other.converted)
        self.bad += other.bad
        self.flat += other.flat
        self.label_values += other.label_values

    def refuse_bad_images(self, allowed: int) -> None:
        if (count := len(self.bad)) <= allowed:
            return
        lines = wording.first_lines(self.bad, _SHOWN)
        them = "it" if count == 1 else "them"
        cure = f"Replace or remove {them}, or set data.max_bad_rows to {count} to put {them} aside."
        raise InputError("\n".join([*lines, cure]))

    def refuse_unusable_splits(self, reader: Reader) -> None:
        data = reader.data
        given = self.given_for_training(reader)
        if not given or (data.eval and not self.counts["eval"]):
            empty = data.eval if given else data.train
            raise InputError(f"{empty}: there is no usable image here.\nCheck the path.")
        if reader.trains:
            self._refuse_unfit_for_training(reader, given)
        if data.positive is not None:
            known = reader.classes.declared or given
            if data.positive not in known:
                raise InputError(
                    f'data.positive: "{data.positive}" is not a class.'
                    f"{did_you_mean(data.positive, known)}\nThe classes are {_some(known)}."
                )

    def given_for_training(self, reader: Reader) -> Counter[str]:
        """The classes of `data.train`, before any cut."""
        given = self.counts["train"] + self.counts["validation"]
        return given if reader.data.eval else given + self.counts["eval"]

    def warnings(self) -> list[str]:
        found = []
        if self.converted:
            formats = ", ".join(f"{n:,} {kind}" for kind, n in sorted(self.converted.items()))
            found.append(
                f"Images that the exported model cannot read as they are were converted: {formats}"
                ". `tidegate predict` does the same; other clients must send JPEG or PNG."
            )
        if self.flat:
            found.append(
                f"Images that are one flat colour, and so show nothing: {len(self.flat):,}, "
                f"such as {min(self.flat)}."
            )
        if self.bad:
            found.append(f"Bad images set aside: {len(self.bad):,}. The first: {self.bad[0]}")
        return found

    def class_warnings(self, reader: Reader) -> list[str]:
        if not reader.trains:
            return []
        given = self.given_for_training(reader)
        missing = {
            "Classes of data.eval that data.train lacks cannot be learnt": (
                self.counts["eval"].keys() - given.keys()
            ),
            "Classes whose few images were all held out cannot be learnt": (
                given.keys() - self.counts["train"].keys()
            ),
        }
        return [f"{text}: {_some(names)}." for text, names in missing.items() if names]

    def _refuse_unfit_for_training(self, reader: Reader, given: Counter[str]) -> None:
        data = reader.data
        if len(given) == 1 and NO_CLASS not in given:
            raise InputError(
                f"{data.train}: every image is of the class {_some(given)}.\n"
                "A classifier needs two or more: a subfolder, or a label, for each."
            )
        cures = {
            "train": "lower data.validation_share or data.eval_share",
            "validation": "raise data.validation_share",
            "eval": "raise data.eval_share, or give data.eval",
        }
        more = f"values of {wording.quote(data.split_by)}" if data.split_by else "images"
        for split in SPLITS:
            if not self.counts[split]:
                raise InputError(
                    f"{data.train}: of its {given.total():,} images, none falls in the {split} "
                    f"split.\nAdd more {more}, or {cures[split]}."
                )
        if data.eval and not self.counts["eval"].keys() & given.keys():
            raise InputError(
                f"{data.eval}: its classes ({_some(self.counts['eval'])}) are none of those in "
                f"data.train ({_some(given)}).\nSpell them alike in both. If one has numbers "
                "and the other names, list the names in a file and set model.classes to it."
            )


@dataclasses.dataclass
class Copies:
    """Images that occur more than once, where that misleads: a name for each."""

    leaked: list[str] = dataclasses.field(default_factory=list)
    contradictory: list[str] = dataclasses.field(default_factory=list)

    def note(self, examples: Iterable[Example]) -> None:
        """All the copies of an image must come in one call."""
        by_content = collections.defaultdict(list)
        for example in examples:
            by_content[example.digest].append(example)
        for copies in by_content.values():
            held_out = [copy.name for copy in copies if copy.split == "eval"]
            if len(held_out) < len(copies):
                self.leaked += held_out
            if len({copy.label for copy in copies}) > 1:
                self.contradictory.append(min(copy.name for copy in copies))

    def add(self, other: "Copies") -> None:
        self.leaked += other.leaked
        self.contradictory += other.contradictory

    def warnings(self, reader: Reader) -> list[str]:
        found = {
            "Images of data.eval that are also in data.train flatter the metrics": (
                self.leaked if reader.trains else []
            ),
            "Images that occur under more than one class": self.contradictory,
        }
        return [
            f"{text}: {len(names):,}, such as {min(names)}."
            for text, names in found.items()
            if names
        ]


def _some(classes: Collection[str]) -> str:
    return wording.some(sorted(classes))
