"""The peak memory of `tidegate monitor`, on a CSV file's rows repeated to two sizes.

Each size is a whole process.
"""

import argparse
import itertools
import json
import tempfile
from pathlib import Path

from timing import TIDEGATE, measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("config")
    parser.add_argument("root")
    parser.add_argument("file", type=Path, help="with a header, and rows on which the model holds")
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    options = parser.parse_args()

    header, *lines = options.file.read_bytes().splitlines(keepends=True)
    print("| Rows | CPU seconds | Peak MB |\n|---:|---:|---:|")
    for rows in options.rows:
        with tempfile.NamedTemporaryFile(suffix=".csv") as source:
            source.writelines([header, *itertools.islice(itertools.cycle(lines), rows)])
            source.flush()
            arguments = options.config, source.name, "--root", options.root, "--json"
            run = measure(TIDEGATE, "monitor", *arguments)
        judged = json.loads(run.output)["rows"]
        print(f"| {judged:,} | {run.cpu_seconds:.0f} | {run.megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
