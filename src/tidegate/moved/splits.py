"""Released functions for reading and splitting a table, on today's code."""

from collections import namedtuple
from collections.abc import Iterator
from typing import Any

from tidegate.components.tables.splitting import spills

Shard = namedtuple("Shard", "name source runs hands")


def ingest(data: Any, columns: Any, examples: str, pipelines: Any) -> Any:
    # Here, because they load TensorFlow and the other functions did not.
    from tidegate.components.examples.settings import ExampleSettings
    from tidegate.components.tables.ingest import write_examples

    return write_examples(ExampleSettings(data=data, columns=columns), examples, pipelines)


def pieces(job: Any, source: str, path: str) -> Any:
    return job.parts((source, path))


def shards(runs: Any) -> Iterator[Shard]:
    return map(Shard._make, spills.plan_shards(runs))


def gather(job: Any, plan: Any, shard: Any) -> Iterator[tuple[str, Any]]:
    return ((split, table) for split, table, _ in spills.gather(job, plan, shard))
