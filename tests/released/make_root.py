"""Stores a tiny job and its root, as a release of tidegate makes them: two versions, one held run.

python -m tests.released.make_root PATH/TO/THE/RELEASE/bin/tidegate root-COMMIT.tar.xz
"""

import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from tests.integration.small_job import write_table

# ML Metadata records absolute paths, so this one is in the archive.
FOLDER = Path("/tmp/tidegate-release")
CONFIG = """\
name: small
data: {train: train.csv, eval: eval.csv, label: label, key: id}
features: {a: number, region: category}
model: {hidden_units: [4]}
train: {epochs: 8, batch_size: 32}
gate: {min_accuracy: 0.6}
"""
SECOND = ["--set", "features.b=number"]
HELD = [*SECOND, "--set", "features.c=number"]


def anonymous(member):
    """Logs and TensorBoard's files name the host and the folder of the installation."""
    if Path(member.name).name.startswith(("run.log", "lock.holder", "events.out.")):
        return None
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def main(tidegate, archive):
    FOLDER.mkdir()
    write_table(FOLDER / "train.csv", 600, seed=1)
    write_table(FOLDER / "eval.csv", 300, seed=2)
    (FOLDER / "job.yaml").write_text(CONFIG)
    commands = [["run"], ["run", *SECOND], ["run", *HELD, "--no-push"], ["clean"]]
    commands.append(["predict", "eval.csv", "--out", "predictions-2.csv"])
    for name, *rest in commands:
        command = [tidegate, name, "job.yaml", *rest, "--root", "root"]
        subprocess.run(command, cwd=FOLDER, check=True)
    with tarfile.open(archive, "w:xz") as tar:
        tar.add(FOLDER, arcname="job", filter=anonymous)
    shutil.rmtree(FOLDER)


if __name__ == "__main__":
    main(*sys.argv[1:])
