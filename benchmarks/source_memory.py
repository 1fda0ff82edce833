"""The peak memory of `tidegate check` on rows with long text, from each source that streams.

The features are left to be inferred. Each source and size is a whole process.
"""

import argparse
import json
import random
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from timing import TIDEGATE, measure

SOURCES = ["csv", "parquet", "jsonl", "json", "sqlite"]
TABLE = "tidegate_source_memory"


def write(source: str, rows: int, text_bytes: int, folder: Path) -> dict[str, str]:
    """Returns the settings by which to read the table."""
    import pandas as pd
    import sqlalchemy

    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefghij", k=7)) for _ in range(5000)]
    prose = " ".join(rng.choices(words, k=500_000))
    starts = [8 * rng.randrange(400_000) for _ in range(rows)]
    notes = [prose[start : start + text_bytes] for start in starts]
    frame = pd.DataFrame({"size": [rng.random() for _ in notes], "note": notes})
    frame["label"] = rng.choices(["yes", "no"], k=rows)
    path = folder / "table"
    if source == "csv":
        frame.to_csv(path, index=False)
    elif source == "parquet":
        frame.to_parquet(path)
    elif source in ("jsonl", "json"):
        frame.to_json(path, orient="records", lines=source == "jsonl")
    else:
        url = f"sqlite:///{path}" if source == "sqlite" else source
        engine = sqlalchemy.create_engine(url)
        frame.to_sql(TABLE, engine, index=False, if_exists="replace", chunksize=200)
        return {"train": url, "query": f"select * from {TABLE}"}
    return {"train": str(path)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "sources",
        nargs="*",
        default=SOURCES,
        help=f"of {SOURCES}, or the URL, with its driver, of a database to write {TABLE} in",
    )
    parser.add_argument("--rows", type=int, nargs="+", default=[1500, 15_000])
    parser.add_argument("--text-bytes", type=int, default=20_000)
    options = parser.parse_args()

    print("| Source | Rows | CPU seconds | Peak MB |\n|---|---:|---:|---:|")
    for source in options.sources:
        for rows in options.rows:
            # Written by another process, since a child's peak starts at its parent's.
            with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as writer:
                data = writer.submit(write, source, rows, options.text_bytes, Path(folder)).result()
                writer.shutdown()
                config = Path(folder, "memory.yaml")
                config.write_text(json.dumps({"data": {**data, "label": "label"}}))
                run = measure(TIDEGATE, "check", config, "--json")
            name, read = source.partition(":")[0], json.loads(run.output)["rows"]["train"]
            print(
                f"| {name} | {read:,} | {run.cpu_seconds:.0f} | {run.megabytes:.0f} |", flush=True
            )


if __name__ == "__main__":
    main()
