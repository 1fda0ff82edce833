"""Maps a folder's name or a record's label to a class, as `model.classes` declares them."""

import dataclasses
import functools
import re
from collections.abc import Collection

from tidegate import files
from tidegate.errors import InputError, did_you_mean
from tidegate.sources.images.folders import Item

_NUMBER = re.compile(r"[0-9]+")


@dataclasses.dataclass(frozen=True)
class ClassNaming:
    first_label: int
    """The number of the first class in the training data's record layout: 0 or 1."""
    declared: tuple[str, ...] | None = None
    file: str | None = None
    """The file that declared them."""

    @functools.cached_property
    def _known(self) -> frozenset[str]:
        return frozenset(self.declared or ())

    @functools.cached_property
    def _by_position(self) -> bool:
        """Whether a label that is a number means a line of the file."""
        return bool(self.file) and not all(map(_NUMBER.fullmatch, self._known))

    def of(self, item: Item) -> str | None:
        """None for an image that lies in no class folder."""
        if item.layout is None:
            return None if item.label is None else self.named(str(item.label), item.place)
        if item.label is None:
            raise InputError(
                f'{item.place}: the key "{item.layout.label}" is missing.\n'
                "Write each record's class there, as an int64."
            )
        if isinstance(item.label, str):
            return self.named(item.label, item.place)
        return self._numbered(item.label, item.layout.first_label, item.place)

    def named(self, name: str, place: str) -> str:
        if self.declared is None or name in self._known:
            return name
        if _NUMBER.fullmatch(name):
            return self._numbered(int(name), self.first_label, place)
        if self.file:
            raise InputError(
                f'{place}: the class "{name}" is not listed in {self.file}.'
                f"{did_you_mean(name, self.declared)}\nAdd it there, or rename the class."
            )
        raise InputError(
            f'{place}: the model has {len(self.declared):,} numbered classes, and "{name}" is '
            "not a number.\nSet model.classes to a file that lists the classes in the order of "
            "the model's outputs, one a line."
        )

    def _numbered(self, label: int, first: int, place: str) -> str:
        # One layout counts from 0 and the other from 1. The training data's numbering applies.
        name = str(label - first + self.first_label)
        if self.declared is None:
            if label < 0:
                raise InputError(
                    f"{place}: the label {label} is out of range.\n"
                    "Give the image its class, or leave the record out."
                )
            return name
        if self._by_position and 0 <= label - first < len(self.declared):
            return self.declared[label - first]
        if not self._by_position and name in self._known:
            return name
        span = f"{len(self.declared):,} classes, {first} to {first + len(self.declared) - 1}"
        if self.file and not self._by_position:
            span = f"the numbers in {self.file}"
        raise InputError(
            f"{place}: the label {label} is out of range: the model has {span}.\n"
            "Correct the label, or set model.classes to the right number of classes or to a "
            "file that lists the labels, one a line."
        )


def declare(setting: int | str | None, first_label: int, folders: Collection[str]) -> ClassNaming:
    """`folders`, the names of any class folders, show how to read a file that lists classes."""
    if setting is None:
        return ClassNaming(first_label)
    if isinstance(setting, int):
        numbers = range(first_label, first_label + setting)
        classes = ClassNaming(first_label, tuple(map(str, numbers)))
    else:
        classes = ClassNaming(first_label, _listed(setting, set(folders)), setting)
    if len(classes.declared or ()) < 2:
        raise InputError(f"model.classes: {setting} declares fewer than two classes.\nAdd more.")
    return classes


def _listed(path: str, folders: set[str]) -> tuple[str, ...]:
    try:
        text = files.read(path).decode("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        problem = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise InputError(
            f"model.classes: {path} cannot be read: {problem}.\n"
            "Give the number of classes, or a file that lists them, one a line."
        ) from None
    numbered = [(n, line.strip()) for n, line in enumerate(text.splitlines(), 1) if line.strip()]
    lines = [line for _, line in numbered]
    words = [re.split(r"[\s,:]", line)[0] for line in lines]

    # "n01440764 tench" is an id and a description, but "ice cream" is one name.
    as_lines, as_words = len(folders.intersection(lines)), len(folders.intersection(words))
    ids = len(set(words)) == len(words) and all(map(_NUMBER.search, words))
    names = words if as_words > as_lines or (ids and not as_lines) else lines

    seen: dict[str, int] = {}
    for (number, _), name in zip(numbered, names, strict=True):
        if seen.setdefault(name, number) != number:
            raise InputError(
                f'{path}, line {number}: the class "{name}" is also on line {seen[name]}.\n'
                "Give each class a name of its own."
            )
    return tuple(names)
