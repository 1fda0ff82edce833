"""No command writes over a file that its job reads."""

import os
import sqlite3

import pytest
from PIL import Image

from tests.integration.harness import tidegate
from tests.pipeline.root.pushing import push
from tidegate import files
from tidegate.config import loading
from tidegate.errors import InputError
from tidegate.pipeline import commands
from tidegate.pipeline.cli.commands import app
from tidegate.pipeline.progress import Progress
from tidegate.pipeline.root import Root, overwriting, versions

JOB = """
data: {train: 'parts/*.csv', eval: 'sqlite:///held.db', label: y, schema: schema.txt}
model: {name: 'own.py:model', classes: classes.txt, weights: weights.safetensors}
"""
READ = ("parts/a.csv", "new.csv", "schema.txt", "classes.txt", "weights.safetensors", "layers.py")


@pytest.fixture
def job(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    push(root, "weights")
    for name in (*READ, "other/1/saved_model.pb"):
        files.write(name, "x,y\n")
    files.write("job.conf", JOB)
    files.write("own.py", "import layers")
    for name in ("shop.db", "held.db"):
        sqlite3.connect(name).executescript("create table orders (x)").connection.close()
    Image.new("L", (4, 4)).save("photo", "PNG")
    os.symlink("parts/a.csv", "link.csv")
    os.link("new.csv", "hard.csv")
    os.symlink("root/serving", "served")
    monkeypatch.setenv("SHOP", f"sqlite:///{tmp_path}/shop.db")
    return tmp_path


def contents(folder):
    return {path: files.read(path) for path in files.walk(str(folder))}


@pytest.mark.parametrize(
    ("source", "out"),
    [
        *(("new.csv", out) for out in READ),
        *(("new.csv", out) for out in ("job.conf", "own.py", "link.csv", "hard.csv", "photo")),
        *(("new.csv", out) for out in ("held.db", "root/metadata.db", "root/schema.pbtxt")),
        *(("new.csv", out) for out in ("served/1/new.csv", "other/1/variables/variables.index")),
        *(("sqlite:///shop.db", out) for out in ("shop.db", "shop.db-wal", "./shop.db-journal")),
        ("new.csv", "root/private/1/assets.extra/statistics.pb"),
        ("sqlite:///file:shop.db?mode=ro&uri=true", "shop.db"),
        ("${SHOP}", "parts/../shop.db"),
    ],
)
def test_predict_spares_all_that_the_job_reads(job, source, out):
    before = contents(job)
    arguments = ["predict", "job.conf", source, "--out", out, "--root", "root"]
    with pytest.raises(InputError, match=f"--out {out} would overwrite"):
        app(arguments)
    assert contents(job) == before


@pytest.mark.parametrize("out", ["scores.csv", "root/scores.csv", "root/mine/a.parquet"])
@pytest.mark.parametrize("earlier", ["", "id,prediction\n"])
def test_earlier_predictions_may_be_replaced(job, root, out, earlier):
    files.write(out, earlier)
    overwriting.refuse(out, overwriting.read_by(loading.load("job.conf")), root)


def test_init_and_compile_spare_the_data(job):
    os.link("new.csv", "new.yaml")
    files.write("classes.yaml", "")
    before, sets = contents(job), ["model.classes=classes.yaml"]
    for arguments in (
        ("init", "new.csv", "--force", "--out", "new.yaml"),
        ("init", "new.csv", "--force", "--out", "classes.yaml"),
        ("compile", "job.conf", "--out", "classes.yaml"),
    ):
        assert "would overwrite" in tidegate(*arguments, sets=sets, expect=2).stderr
    assert contents(job) == before


@pytest.mark.parametrize(
    "setting",
    [
        "metadata.sqlite=held.db",
        "data.schema=parts/a.csv",
        "data.eval=sqlite:///metadata.db",
        "data.train=artifacts/2024/*.csv",
    ],
)
def test_a_run_keeps_its_own_files_out_of_the_data(job, setting):
    root, before = Root.of(loading.load("job.conf", [setting]), "."), contents(job)
    with pytest.raises(InputError, match=r"would overwrite|deletes files"):
        commands.run(root, Progress())
    assert contents(job) == before


def test_a_monitor_keeps_its_history_out_of_its_input(job):
    root, before = (
        Root.of(loading.load("job.conf", ["metadata.sqlite=shop.db"]), "root"),
        contents(job),
    )
    with pytest.raises(InputError, match="read as INPUT"):
        commands.monitor(root, "sqlite:///shop.db", Progress(), query="select * from orders")
    assert contents(job) == before


def test_clean_spares_the_users_own_frames(job, root):
    for name in ("0001.png", "DataFrame-0123456789ab.parquet"):
        files.write(root / f"frames/{name}", "")
    versions.clean(root)
    assert os.listdir(root / "frames") == ["0001.png"]
