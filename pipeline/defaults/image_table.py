"""The defaults of a table that names image files."""

from tidegate.components.images import label_table, locating
from tidegate.components.images.label_table import ListedImages
from tidegate.components.tables import names
from tidegate.components.tables.inference import entities, infer
from tidegate.errors import InputError, did_you_mean
from tidegate.pipeline.defaults import table_label, table_split
from tidegate.pipeline.defaults.inference import Inference
from tidegate.wording import quote


def training_images(found: Inference) -> ListedImages:
    """Chooses how the table is read and split."""
    drawn = table_label.draw(found)
    path, wanted = drawn.layout.path, found.config.data.image or ""
    if not (column := names.match([wanted], drawn.layout.names).get(wanted)):
        hint = did_you_mean(wanted, drawn.layout.names)
        raise InputError(f"data.image: {path} has no column {quote(wanted)}.{hint}")
    # The names of the files say nothing of what the label is.
    table_label.choose(found, drawn, unlike=column)
    if "data.image_path" in found.open and (
        pattern := locating.guess_pattern(path, drawn.columns[column].to_pylist())
    ):
        found.choose("data.image_path", pattern, "{} is the cell")

    data = table_label.as_spelt(found.config.data, drawn.layout.names)
    roles = {n: r for n, r in infer.roles(drawn, data).items() if n not in (column, *data.ignore)}
    recurring = entities.find_entities(drawn.columns, roles, table_label.of_rows(drawn, data))
    # Among a table's other columns, a finer class, such as a breed, would pass for an entity.
    people = [each for each in recurring if each.is_person]
    found.warnings += table_split.choose(found, table_split.by_entity(people, None), None)
    return label_table.to_learn(found.config.data)["train"]
