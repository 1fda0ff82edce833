"""A part of the table in table.py."""

MOVED = {
    "components.beam_jobs": "components.parallel.beam_jobs",
    "components.example_gen:Source": "components.example_gen:ExampleSettings",
    "components.splits": "components.tables.splitting.splits",
    "components.survey": "records.survey",
    "components.tables.fingerprints": "components.tables.splitting.fingerprints",
    "components.tables.labels": "components.tables.inference.labels",
    "components.tables.leaks": "components.tables.inference.leaks",
    "components.tables.plan": "components.tables.splitting.plan",
    "components.tables.plan:Plan": "components.tables.splitting.plan:SplitPlan",
    "components.tables.shuffle": "components.tables.splitting.shuffle",
    "components.tables.shuffle:HANDS": "components.tables.splitting.shuffle:BATCHES_PER_SPILL",
    "components.tables.shuffle:Run": "components.tables.splitting.shuffle:Spill",
    "components.tables.tally": "components.tables.splitting.tally",
    "components.tables.tally:Job": "components.tables.splitting.tally:Ingestion",
    "components.tables.tally:Tally": "components.tables.splitting.tally:PieceCounts",
    "dataset": "records.dataset",
    "pipeline.scaffold": "pipeline.scaffold.tables",
}

ARGUMENTS: dict[str, str] = {}
