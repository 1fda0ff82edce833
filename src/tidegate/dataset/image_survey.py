"""`tidegate check` for images: what `run` would read, or a spread of it if there is a lot."""

import dataclasses
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence

from tidegate.config import Config
from tidegate.dataset import image_ingestion
from tidegate.dataset.image_ingestion import Example, Reader, Role
from tidegate.dataset.image_tally import Copies, ImageCounts
from tidegate.records.dataset import NO_CLASS
from tidegate.records.survey import ColumnSurvey, Survey
from tidegate.sources.images.folders import ImageFiles, Item
from tidegate.sources.images.label_table import ListedImages
from tidegate.targets import TARGETS

# Each is some seconds of work.
_DECODED_BYTES, _DECODED_FILES, _SCANNED_BYTES = 256 << 20, 20_000, 2 << 30


@dataclasses.dataclass
class _Surveyed:
    """One source: the labels of all that was counted, and the part of it that was decoded."""

    labels: Counter[str] = dataclasses.field(default_factory=Counter)
    decoded: list[Example] = dataclasses.field(default_factory=list)
    shortcuts: list[str] = dataclasses.field(default_factory=list)


def survey(config: Config) -> Survey:
    trains = config.train.epochs != 0
    declared = config.model.classes or (None if trains else image_ingestion.PRETRAINED_CLASSES)
    # Shrinking proves nothing more about an image.
    data = config.data.model_copy(update={"shrink": None})
    reader, sources, warnings = image_ingestion.prepare(data, declared, trains)
    tally, copies = ImageCounts.starting(sources.values()), Copies()
    samples = {role: _sample(reader, source, role, tally) for role, source in sources.items()}
    tally.refuse_bad_images(data.max_bad_rows)
    warnings += tally.warnings()
    if shortcuts := [text for sample in samples.values() for text in sample.shortcuts]:
        warnings += shortcuts
    else:
        tally.refuse_unusable_splits(reader)
        warnings += tally.class_warnings(reader)
    copies.note(example for sample in samples.values() for example in sample.decoded)
    rows: dict[str, int] = {role: sample.labels.total() for role, sample in samples.items()}
    train, spread = sources["train"], None
    if isinstance(train, ListedImages):
        spread = TARGETS[data.task].spread(train.labels)
    counts = samples["train"].labels
    return Survey(
        task=data.task,
        spread=spread,
        rows={"train": 0, "eval": 0} | rows,
        labels={name: counts[name] for name in sorted(counts) if name != NO_CLASS},
        columns=_columns(samples["train"].decoded),
        warnings=(*warnings, *copies.warnings(reader)),
    )


def _sample(reader: Reader, source: ImageFiles, role: Role, tally: ImageCounts) -> _Surveyed:
    sample = _Surveyed()
    for result in reader.read(_to_decode(reader, source, role, sample), role):
        tally.count(result)
        if isinstance(result, Example):
            sample.labels[result.label] += 1
            sample.decoded.append(result.outline())
    return sample


def _to_decode(reader: Reader, source: ImageFiles, role: Role, sample: _Surveyed) -> Iterator[Item]:
    """Yields an even spread of the images, and counts the labels of the others into `sample`."""
    size = source.estimated_bytes()
    if source.sharded:
        scanned = source.part(slice(None, None, size // _SCANNED_BYTES + 1))
        if len(scanned.paths) < len(source.paths):
            sample.shortcuts.append(
                f"The counts of data.{role} cover only {len(scanned.paths):,} of its "
                f"{len(source.paths):,} shards. `tidegate run` reads them all."
            )
        stride = scanned.estimated_bytes() // _DECODED_BYTES + 1
        for number, item in enumerate(scanned.items()):
            if number % stride == 0:
                yield item
            else:
                sample.labels[str(reader.classes.of(item))] += 1
    else:
        stride = max(size // _DECODED_BYTES, len(source.paths) // _DECODED_FILES) + 1
        chosen = source.part(slice(None, None, stride))
        for name, count in (source.subfolders() - chosen.subfolders()).items():
            sample.labels[reader.classes.named(name, source.folder)] += count
        yield from chosen.items()
    if stride > 1:
        sample.shortcuts.append(
            f"Only one image in {stride:,} of data.{role} was decoded, so a bad image or an empty "
            "split may have been missed. `tidegate run` decodes them all."
        )


def _columns(examples: Sequence[Example]) -> tuple[ColumnSurvey, ...]:
    def side(name: str, values: list[int]) -> ColumnSurvey:
        mean = statistics.fmean(values) if values else None
        return ColumnSurvey(
            name=name, type="number", missing=0, distinct=len(set(values)), mean=mean
        )

    formats = {example.picture.format for example in examples}
    return (
        side("height", [example.picture.height for example in examples]),
        side("width", [example.picture.width for example in examples]),
        ColumnSurvey(name="format", type="category", missing=0, distinct=len(formats)),
    )
