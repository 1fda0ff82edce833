"""Fails each write of a command in turn, then damages each file of a root in turn.

    python -m tests.integration.drills.drill FOLDER [EVERY]

It prints how many cases it tried, and what went wrong in any, as JSON. With EVERY, it tries only
about one in so many of the cases that need a run.
"""

import collections
import contextlib
import json
import os
import shutil
import signal
import sys
import traceback
import zlib
from pathlib import Path

from tests.integration import warm
from tests.integration.drills import forks
from tests.integration.small_job import write_table
from tidegate import files, hashing
from tidegate.config import loading
from tidegate.pipeline.root import Root
from tidegate.releases import smoke_test

CONFIG = """\
name: tiny
data: {train: train.csv, label: label, key: id}
features: {a: number}
model: {name: linear}
train: {epochs: 1, batch_size: 16, learning_rate: 0.3}
gate: {min_accuracy: 0.5, max_regression: 1}
"""
SECOND = ["--set", "features.b=number"]
THIRD = [*SECOND, "--set", "train.seed=1"]
DAMAGES = {
    "emptied": lambda path: os.truncate(path, 0),
    "cut": lambda path: os.truncate(path, os.path.getsize(path) // 2),
    "deleted": os.remove,
}


class Sample(set):
    """The cases that need not be tried: those that have been, and the same others each time."""

    def __init__(self, every):
        self.every = every

    def __contains__(self, case):
        return super().__contains__(case) or zlib.crc32(repr(case).encode()) % self.every != 0


class Drill:
    def __init__(self, folder, every):
        self.every = every
        self.config, self.path, self.saved = folder / "job.yaml", folder / "root", folder / "saved"
        self.config.write_text(CONFIG)
        write_table(folder / "train.csv", 400, seed=1)
        self.counts, self.wrong, self.loaded = collections.Counter(), [], set()

    @property
    def root(self):
        return Root.of(loading.load(str(self.config)), str(self.path))

    def command(self, name, *arguments, struck=None):
        return forks.command([name, self.config, *arguments], self.path, struck)

    def expect(self, status, *arguments):
        ended = self.command(*arguments, "--json")
        assert ended.json["status"] == status, ended
        return ended.json

    def served(self):
        """The highest folder, which a server would take, once it has been seen to load."""
        version = max(map(int, os.listdir(self.path / "serving")))
        folder = self.root.serving.path(version)
        model = [path for path in files.walk(folder) if "assets.extra" not in path]
        if (digest := hashing.of_text(*map(hashing.of_file, model))) not in self.loaded:
            smoke_test.check(folder)
            self.loaded.add(digest)
        return version

    @contextlib.contextmanager
    def case(self, kind, name):
        self.counts[kind] += 1
        print(kind, name, len(self.wrong), file=sys.stderr)
        try:
            yield
        except Exception:
            self.wrong.append(f"{kind}, {name}: {traceback.format_exc(limit=-1)[-1500:]}")

    def fail_each_write(self, name, *arguments, every=1):
        """Each attempt is also the next command of the one before, and must get at least as far."""
        before, struck = self.served(), Sample(every)
        while True:
            replace(self.saved, self.path)
            ended = self.command(name, *arguments, struck=struck)
            if not ended.struck:
                assert (ended.code, self.served()) == (0, before + 1), ended
                return
            struck.add(ended.struck)
            with self.case(f"{name}, {ended.struck[0]}", ended.struck):
                self.check_truth(ended, before, "--json" in arguments)
            if self.root.serving.current() != before:
                replace(self.path, self.saved)

    def check_truth(self, ended, before, as_json):
        now = self.served()
        assert now in (before, before + 1)
        if ended.struck[0] == "kill":
            assert ended.code == -signal.SIGKILL, ended
        else:
            assert (ended.code == 0) == (now > before) and "Traceback" not in ended.stderr, ended
            if as_json:
                said = (ended.json["status"] == "pushed", ended.json["version"])
                assert said == (now > before, now), ended
            elif now > before:
                assert f"Version {now} is in service" in ended.stdout, ended
        if now > before:
            assert self.pushes()[-1] == now
            assert self.command("rollback", "--to", before).code == 0
            assert self.pushes()[-3:] == [before, now, self.served()]

    def pushes(self):
        runs = self.command("runs", "--json").json["runs"]
        return [run["version"] for run in runs if run["status"] == "pushed"]

    def damage_each_file(self, newest, way_back):
        replace(self.saved, self.path)
        names = list(files.sizes(str(self.path)))
        older_runs = [n for n in names if n.startswith("runs/") and f"/{newest}/" not in n]
        for name in (n for n in names if not n.startswith("artifacts/") and n not in older_runs):
            for how, damage in DAMAGES.items():
                if (name, how) in Sample(self.every):
                    continue
                replace(self.path, self.saved)
                damage(self.path / name)
                with self.case("damaged file", f"{name} {how}"):
                    self.check_commands(name, way_back)
        replace(self.path, self.saved)

    def check_commands(self, name, way_back):
        ran, in_service = self.command("run", *THIRD, "--json"), self.root.serving.current()
        assert ran.json["version"] == in_service, ran
        if ran.code == 0:
            assert self.served() == in_service
        else:
            assert ran.code in (2, 3) and os.path.basename(name) in ran.json["reasons"][0], ran
        back = self.command("rollback", "--to", way_back)
        if name.startswith((f"serving/{way_back}/", f"private/{way_back}/")):
            assert back.code == 2 and os.path.basename(name) in back.stderr.replace("\n", ""), back
            assert self.served() == in_service
        else:
            assert (back.code, self.served()) == (0, in_service + 1), back

    def damage_each_artifact(self, newest):
        """Each cut is noticed alone. To save a training each, one run then mends them all."""
        used = sorted(set(self.root.history.entry(newest).outputs.values()))
        paths = [path for folder in used for path in files.walk(self.root / folder)]
        paths = list(filter(os.path.getsize, paths))
        replace(self.saved, self.path)
        for path in paths:
            DAMAGES["cut"](path)
            with self.case("damaged artifact", path):
                (root := self.root).repair()
                assert root.history.entry(newest).damaged == (os.path.relpath(path, self.path),)
            replace(self.path, self.saved)
        for path in paths:
            DAMAGES["cut"](path)
        assert not self.expect("unchanged", "run", *THIRD)["cached"]


def replace(folder, source):
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(source, folder)


def main(folder, every="1"):
    warm.load()
    drill = Drill(Path(folder), int(every))
    try:
        drill.expect("pushed", "run")
        drill.fail_each_write("run", *SECOND, "--json", every=drill.every)
        drill.fail_each_write("rollback")
        held = drill.expect("held", "run", *THIRD, "--no-push")
        drill.fail_each_write("promote", held["run"], "--json", every=drill.every)
        newest = drill.expect("unchanged", "run", *THIRD)["run"]
        assert drill.command("clean", "--keep-versions", 1).code == 0
        drill.damage_each_file(newest, way_back=3)
        drill.damage_each_artifact(newest)
    finally:
        print(json.dumps({"counts": drill.counts, "wrong": drill.wrong}, indent=1))


if __name__ == "__main__":
    main(*sys.argv[1:])
