"""`tidegate init`: a commented config from the data itself."""

from collections.abc import Sequence
from pathlib import Path

from tidegate.pipeline.scaffold.drafts import Draft, InitOptions, Scaffold
from tidegate.pipeline.scaffold.overrides import write_into
from tidegate.seams.data_kinds import DATA_KINDS


def draft(
    source: str,
    *,
    label: str | None = None,
    eval_source: str | None = None,
    ignore: Sequence[str] = (),
    columns: Sequence[str] | None = None,
    out: Path,
    max_bad_rows: int = 0,
    split_by: str | None = None,
    overrides: Sequence[str] = (),
) -> Draft:
    """Paths in the text are relative to the folder of `out`."""
    options = InitOptions(
        source, out, label, eval_source, ignore, columns, max_bad_rows, split_by, overrides
    )
    kinds = DATA_KINDS.values()
    scaffolds: list[Scaffold] = [kind.load("tidegate.pipeline.scaffold.{}") for kind in kinds]
    scaffold = next((each for each in scaffolds if each.recognises(source)), scaffolds[0])
    if any(override.partition("=")[0].strip() == "data.image" for override in overrides):
        scaffold = DATA_KINDS["images"].load("tidegate.pipeline.scaffold.{}")
    drafted = scaffold.write_draft(options)
    return Draft(write_into(drafted.text, overrides), drafted.warnings)
