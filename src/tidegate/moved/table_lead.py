"""A part of the table in table.py."""

MOVED = {
    "pipeline.scaffold_images:draft": "pipeline.scaffold:draft",
    "components.decoding": "components.examples.decoding",
    "components.images.classes:Classes": "components.images.classes:ClassNaming",
    "components.images.sources:Layout": "components.images.sources:RecordKeys",
    "components.images.sources:Source": "components.images.sources:ImageFiles",
    "components.images.tally:Tally": "components.images.tally:ImageCounts",
    "components.shards": "components.examples.shards",
    "components.tables.dates": "components.tables.parsing.dates",
    "components.tables.encoding": "components.examples.encoding",
    "components.threads": "components.parallel.threads",
    "expression": "config.expression",
    "modules.analysis": "modules.tables.analysis",
    "modules.analysis:Sample": "modules.tables.analysis:RowSample",
    "modules.crops": "modules.images.crops",
    "modules.dates": "modules.tables.column_types.date",
    "modules.encoding": "modules.tables.encoding",
    "modules.frozen": "modules.images.frozen",
    "modules.image_headers": "modules.images.headers",
    "modules.image_input": "modules.images.feeding",
    "modules.images": "modules.images.pixels",
    "modules.networks": "modules.images.networks",
    "modules.vision": "modules.images.task",
    "modules.weights": "modules.images.weights",
    "modules.weights:Layout": "modules.images.weights:ResNetShape",
    "pipeline.scaffold_images": "pipeline.scaffold.images",
    "record": "records.base",
}

ARGUMENTS: dict[str, str] = {}
