"""A root whose metadata is kept apart from it: in another SQLite file, or in MySQL."""

import shutil
import subprocess
import threading
import time

import pymysql
import pytest

from tests.cloud.loopback import free_port
from tests.cloud.programs import installed, server
from tests.integration.harness import run, tidegate
from tests.integration.small_job import write_job
from tidegate import files
from tidegate.config import loading
from tidegate.errors import InputError, RootBusyError
from tidegate.pipeline.workspace import stores
from tidegate.pipeline.workspace.root import Root

PASSWORD = "p4ss'word"


def root_at(path, *sets):
    return Root.of(loading.load("census", sets), str(path))


def record_a_run(root):
    with root.held("run"):
        number = root.history.begin("run").number
        files.write(f"{root.run_folder(number)}/run.log", "")
    return number


def test_a_remote_root_needs_a_store_that_can_hold_a_database():
    with pytest.raises(InputError, match=r"Set metadata\.sqlite"):
        root_at("gs://bucket/root")
    with pytest.raises(InputError, match="SQLite needs a local file"):
        root_at("gs://bucket/root", "metadata.sqlite=gs://bucket/metadata.db")


def test_a_root_and_its_store_stay_together(tmp_path):
    own, other = (f"metadata.sqlite={tmp_path}/stores/{name}.db" for name in ("own", "other"))
    assert [record_a_run(root_at(tmp_path / "a", own)) for _ in "12"] == [1, 2]
    assert not (tmp_path / "a/metadata.db").exists()
    for sets in ([other], []):
        with pytest.raises(InputError, match="are not recorded in"):
            record_a_run(root_at(tmp_path / "a", *sets))
        with pytest.raises(InputError, match="are not recorded in"):
            root_at(tmp_path / "a", *sets).used()
    with pytest.raises(InputError, match="runs of another root"):
        record_a_run(root_at(tmp_path / "b", own))

    shutil.move(tmp_path / "a", tmp_path / "moved")
    shutil.move(tmp_path / "stores/own.db", tmp_path / "stores/other.db")
    assert record_a_run(root_at(tmp_path / "moved", other)) == 3


def test_a_roots_own_database_may_move_out(tmp_path):
    record_a_run(root_at(tmp_path / "a"))
    shutil.move(tmp_path / "a/metadata.db", tmp_path)
    assert record_a_run(root_at(tmp_path / "a", f"metadata.sqlite={tmp_path}/metadata.db")) == 2


@pytest.fixture(scope="module")
def mysql_port(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("mysql"), free_port()
    mysqld = [
        installed(".venv-servers", "mysqld"),
        "--no-defaults",
        "--user=root",
        f"--datadir={folder}/data",
        "--default-authentication-plugin=mysql_native_password",
        "--performance-schema=off",
    ]
    subprocess.run([*mysqld, "--initialize-insecure"], check=True, capture_output=True)
    listening = ["--bind-address=127.0.0.1", f"--port={port}", "--socket=socket", "--mysqlx=off"]
    with server([*mysqld, *listening], port, folder / "log"):
        with pymysql.connect(host="127.0.0.1", port=port, user="root") as admin:
            admin.cursor().execute("CREATE USER tidegate IDENTIFIED BY %s", (PASSWORD,))
            admin.cursor().execute("GRANT ALL ON *.* TO tidegate")
        yield port


@pytest.fixture
def mysql(mysql_port, monkeypatch, request):
    monkeypatch.setenv(stores.PASSWORD_VARIABLE, PASSWORD)
    database = request.node.originalname[-40:]
    return f"metadata.mysql={{host: localhost, port: {mysql_port}, database: {database}}}"


@pytest.mark.parametrize("kind", ["sqlite", pytest.param("mysql", marks=pytest.mark.slow)])
def test_a_second_command_is_refused_or_waits_its_turn(kind, tmp_path, request):
    setting = f"metadata.sqlite={tmp_path}/a.db"
    setting = request.getfixturevalue("mysql") if kind == "mysql" else setting
    first, second = (root_at(tmp_path / "root", setting) for _ in "12")
    order = []

    def patient():
        with second.held("run", wait=True):
            order.append("second")

    with first.held("clean"):
        with pytest.raises(RootBusyError, match="tidegate clean"), second.held("run"):
            pass
        (waiting := threading.Thread(target=patient)).start()
        waiting.join(0.5)
        order.append("first")
    waiting.join()
    assert order == ["first", "second"]


@pytest.mark.slow
def test_a_run_on_mysql_leaves_the_password_nowhere(mysql, tmp_path, monkeypatch):
    config, root = write_job(tmp_path), tmp_path / "root"
    assert run(config, root, sets=[mysql, "train.epochs=1"])["status"] == "pushed"
    assert not (root / "metadata.db").exists()
    assert not [path for path in files.walk(str(root)) if b"p4ss" in files.read(path)]
    listed = tidegate("runs", config, "--root", root, "--json", sets=[mysql])
    assert [entry["status"] for entry in listed.json["runs"]] == ["pushed"]

    monkeypatch.setenv(stores.PASSWORD_VARIABLE, "wrong")
    refused = tidegate("runs", config, "--root", root, sets=[mysql], expect=2)
    assert stores.PASSWORD_VARIABLE in refused.stderr


@pytest.mark.slow
def test_the_history_outlasts_the_servers_patience(mysql, mysql_port, tmp_path):
    with pymysql.connect(host="127.0.0.1", port=mysql_port, user="root") as admin:
        admin.cursor().execute("SET GLOBAL wait_timeout = 1")
        try:
            root = root_at(tmp_path, mysql)
            with root.held("run"):
                entry = root.history.begin("run")
                time.sleep(2.5)
                root.history.save(entry.model_copy(update={"data_digest": "saved"}))
            assert root.history.entry(1).data_digest == "saved"
        finally:
            admin.cursor().execute("SET GLOBAL wait_timeout = DEFAULT")
