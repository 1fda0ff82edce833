"""`tidegate init --image`: what it decides of a table that names image files."""

from collections.abc import Iterator

from tidegate.components.images import label_table, locating
from tidegate.components.images.label_table import ListedImages
from tidegate.components.tables import databases, names
from tidegate.config import Data
from tidegate.errors import InputError, did_you_mean
from tidegate.pipeline.scaffold import table_label, tables
from tidegate.pipeline.scaffold.drafts import InitOptions, flow, scalar
from tidegate.targets import TARGETS
from tidegate.wording import quote

_WRITTEN_APART = {"kind", "train", "eval", "image", "label", "task", "max_bad_rows"}
_REASONS = {"image_path": "  # {} is the cell", "split_by": "  # its groups, or its newest dates"}


def decide(options: InitOptions) -> tuple[Data, ListedImages, list[str]]:
    """The settings, the training images, and what to say."""
    with databases.fetched_for_now(tables.given(options)) as data:
        drawn = table_label.draw(data)
        path, wanted = drawn.layout.path, data.image or ""
        if not (column := names.match([wanted], drawn.layout.names).get(wanted)):
            hint = did_you_mean(wanted, drawn.layout.names)
            raise InputError(f"--image: {path} has no column {quote(wanted)}.{hint}")
        # The names of the files say nothing of what the label is.
        without = data.model_copy(update={"ignore": (column,)})
        data, said = table_label.with_label(drawn, without, options.overrides)
        found = {"image": column, "ignore": ()}
        if "image_path" not in data.model_fields_set:
            pattern = locating.guess_pattern(path, drawn.columns[column].to_pylist())
            found["image_path"] = pattern or data.image_path
        data = data.model_copy(update=found)
        listed = label_table.to_learn(data)["train"]
    return data, listed, [*said, *listed.notes]


def lines(data: Data) -> Iterator[str]:
    """For the section `data`."""
    yield f"  image: {scalar(data.image or '')}  # each row's file, relative to the table"
    yield f"  label: {scalar(data.label or '')}"
    yield f"  task: {data.task}  # the model predicts {TARGETS[data.task].noun}"
    for key, value in data.model_dump(exclude_defaults=True, exclude=_WRITTEN_APART).items():
        yield f"  {key}: {flow(value)}{_REASONS.get(key, '')}"
    if not data.split_by:
        yield "  # split_by: patient  # to keep the images of one patient, or one part, together"
