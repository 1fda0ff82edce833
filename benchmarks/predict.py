"""Measures the rate and the peak memory of `tidegate predict` on copies of the census eval file.

    tidegate run census --root runs/census
    python benchmarks/predict.py runs/census

Each size is a whole process. The rate is that of the rows added between the smallest size and
the largest, so loading TensorFlow and the model does not count.
"""

import argparse
import dataclasses
import gzip
import itertools
import os
import subprocess
import sys
import tempfile
import time
from importlib import resources
from pathlib import Path


@dataclasses.dataclass(frozen=True)
class Measured:
    rows: int
    seconds: float
    cpu_seconds: float
    peak_megabytes: float


def write_input(path: Path, rows: int) -> None:
    packed = resources.files("tidegate.data").joinpath("census/adult.test.gz").read_bytes()
    people = [line for line in gzip.decompress(packed).splitlines(keepends=True) if b"," in line]
    with path.open("wb") as file:
        file.writelines(itertools.islice(itertools.cycle(people), rows))


def measure(root: str, rows: int) -> Measured:
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder, "people.csv"), Path(folder, "predictions.csv")
        write_input(source, rows)
        tidegate = Path(sys.executable).with_name("tidegate")
        command = [tidegate, "predict", "census", source, "--out", out, "--root", root]
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            sys.exit("tidegate predict failed.")
        with out.open("rb") as lines:
            if (written := sum(1 for _ in lines) - 1) != rows:
                sys.exit(f"{rows:,} rows went in, and {written:,} came out.")
    return Measured(rows, seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("root", help="a run root with a census model in service")
    parser.add_argument("--rows", type=int, nargs=2, default=[200_000, 2_000_000])
    arguments = parser.parse_args()

    few, many = (measure(arguments.root, rows) for rows in sorted(arguments.rows))
    print("| Rows | Seconds | CPU seconds | Peak MB |\n|---:|---:|---:|---:|")
    for rows, seconds, cpu_seconds, peak in map(dataclasses.astuple, (few, many)):
        print(f"| {rows:,} | {seconds:.1f} | {cpu_seconds:.1f} | {peak:.0f} |")
    added = many.rows - few.rows
    print(
        f"\nAfter loading: {added / (many.seconds - few.seconds):,.0f} rows a second, "
        f"{added / (many.cpu_seconds - few.cpu_seconds):,.0f} a CPU second."
    )


if __name__ == "__main__":
    main()
