"""A part of the table in table.py."""

MOVED = {
    "components.tables.blocks": "components.tables.formats.blocks",
    "components.tables.infer": "components.tables.inference.infer",
    "components.tables.infer:as_numbers": "components.tables.parsing.numbers:parse_either_way",
    "components.tables.layout": "components.tables.formats.layout",
    "components.tables.layout:Layout": "components.tables.formats.layout:FileLayout",
    "components.tables.numbers": "components.tables.parsing.numbers",
    "components.tables.parquet": "moved.reader",
    "components.tables.reader:Request": "components.tables.reader:ColumnRequest",
    "components.tables.sample": "components.tables.inference.sample",
    "components.tables.sample:Sample": "components.tables.inference.sample:TextSample",
    "components.tables.spelling": "components.tables.parsing.spelling",
    "components.tables.text": "components.tables.formats.text",
    "components.tables.text:Span": "components.tables.formats.layout:Span",
    "components.tables.text:is_parquet": "moved.reader:is_parquet",
    "components.tables.values:quoted": "moved.reader:quoted",
    "components.tables.values": "components.tables.parsing.values",
    "config.features:TableModel": "config.table_model:TableModel",
    "pipeline.predict": "pipeline.predict.streaming",
    "pipeline.predictions_file": "pipeline.predict.predictions_file",
}

ARGUMENTS: dict[str, str] = {}
