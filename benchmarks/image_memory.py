"""Peak memory of a whole `tidegate run` on few and on many full-size photos.

    python benchmarks/image_memory.py PHOTOS [--counts FEW MANY] [--set KEY=VALUE]...

PHOTOS is any folder of JPEGs. They are repeated, each copy made distinct, to reach each count.
Memory is the resident size of the command and its children together. Exits 1 if the peak grows
by more than the allowance.
"""

import argparse
import itertools
import re
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil

ALLOWED_GROWTH = 0.25
CONFIG = """
data: {kind: images, train: photos}
model: {name: cnn, image_size: 32}
train: {max_steps: 20, batch_size: 32}
gate: {min_accuracy: 0}
"""
FINISHED_STEP = re.compile(r"✓ (\w+)")


def multiply(photos: list[Path], count: int, folder: Path) -> None:
    for number, photo in zip(range(count), itertools.cycle(photos)):
        copy = folder / f"class{number % 10}" / f"{number}.jpg"
        copy.parent.mkdir(parents=True, exist_ok=True)
        # Decoders stop at a JPEG's last marker, but the hash that picks a split does not.
        copy.write_bytes(photo.read_bytes() + b"%d" % number)


def resident_bytes(process: psutil.Process) -> int:
    try:
        # A child that has not yet started its own program still shares its parent's memory.
        own = [c for c in process.children(recursive=True) if c.cmdline() != process.cmdline()]
        return sum(each.memory_info().rss for each in (process, *own))
    except psutil.NoSuchProcess:
        return 0


def peaks_by_step(config: Path, settings: list[str]) -> dict[str, int]:
    """Runs the pipeline. The line that a step prints when it ends divides the samples."""
    command = [Path(sys.executable).with_name("tidegate"), "run", config.name]
    command += [f"--set={setting}" for setting in settings]
    run = subprocess.Popen(
        command, cwd=config.parent, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    process, samples = psutil.Process(run.pid), [0]

    def sample() -> None:
        while run.poll() is None:
            samples.append(resident_bytes(process))
            time.sleep(0.05)

    threading.Thread(target=sample, daemon=True).start()
    peaks, output, start = {}, [], 0
    for line in run.stdout or ():
        output.append(line)
        if step := FINISHED_STEP.match(line):
            peaks[step[1]], start = max(samples[start:]), len(samples) - 1
    if run.wait():
        sys.exit("".join(output))
    return peaks | {"Whole run": max(samples)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path)
    parser.add_argument("--counts", type=int, nargs=2, default=(1_000, 10_000))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    photos = sorted(p for p in arguments.photos.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    if not photos:
        parser.error(f"there are no JPEGs in {arguments.photos}")

    results = []
    for count in arguments.counts:
        with tempfile.TemporaryDirectory() as scratch:
            multiply(photos, count, Path(scratch, "photos"))
            config = Path(scratch, "memory.yaml")
            config.write_text(CONFIG)
            results.append(peaks_by_step(config, arguments.set))

    few, many = results
    print("| Peak, MB | {:,} photos | {:,} photos | Growth |".format(*arguments.counts))
    print("|---|---|---|---|")
    for step in few:
        growth = many[step] / few[step] - 1
        print(f"| {step} | {few[step] / 2**20:,.0f} | {many[step] / 2**20:,.0f} | {growth:.0%} |")
    sys.exit(many["Whole run"] > few["Whole run"] * (1 + ALLOWED_GROWTH))


if __name__ == "__main__":
    main()
