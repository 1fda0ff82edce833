"""A root whose metadata is kept apart from it: in another SQLite file, or in MySQL."""

import functools
import os
import shutil
import threading
import time

import pytest

from tests.cloud.mysql import PASSWORD, running
from tidegate import files
from tidegate.config import loading
from tidegate.errors import InputError, RootBusyError
from tidegate.pipeline.job import Job
from tidegate.pipeline.root import Root, stores
from tidegate.pipeline.runner import local


def root_at(path, *sets):
    return Root.of(loading.load("census", sets), str(path))


def record_a_run(root):
    with root.for_writing("run"):
        number = root.history.begin("run").number
        files.write(f"{root.run_folder(number)}/run.log", "")
    return number


def test_a_remote_root_needs_a_store_that_can_hold_a_database():
    config = loading.load("census")
    with pytest.raises(InputError, match=r"Set metadata\.sqlite"):
        local.run(Job(config, Root("gs://bucket/root", config)))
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
            root_at(tmp_path / "a", *sets).existing()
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
def server(tmp_path_factory):
    with running(tmp_path_factory.mktemp("mysql")) as server:
        yield server


@pytest.fixture
def mysql(server, monkeypatch, request):
    monkeypatch.setenv(stores.PASSWORD_VARIABLE, PASSWORD)
    return server.setting(request.node.originalname[-40:])


@pytest.mark.parametrize("kind", ["sqlite", pytest.param("mysql", marks=pytest.mark.slow)])
def test_a_second_command_is_refused_or_waits_its_turn(kind, tmp_path, request):
    setting = f"metadata.sqlite={tmp_path}/a.db"
    setting = request.getfixturevalue("mysql") if kind == "mysql" else setting
    first, second = (root_at(tmp_path / "root", setting) for _ in "12")
    order = []
    # Two commands are two processes. As threads, they restore the umask in the wrong order.
    request.addfinalizer(functools.partial(os.umask, os.umask(0o022)))

    def patient():
        with second.for_writing("run", wait=True):
            order.append("second")

    with first.for_writing("clean"):
        with pytest.raises(RootBusyError, match="tidegate clean"), second.for_writing("run"):
            pass
        (waiting := threading.Thread(target=patient)).start()
        waiting.join(0.5)
        order.append("first")
    waiting.join()
    assert order == ["first", "second"]


@pytest.mark.slow
def test_a_wrong_password_names_its_variable(mysql, tmp_path, monkeypatch):
    monkeypatch.setenv(stores.PASSWORD_VARIABLE, "wrong")
    with pytest.raises(InputError, match=stores.PASSWORD_VARIABLE):
        record_a_run(root_at(tmp_path, mysql))


@pytest.mark.slow
def test_the_history_outlasts_the_servers_patience(mysql, server, tmp_path):
    server.ask("SET GLOBAL wait_timeout = 1")
    try:
        root = root_at(tmp_path, mysql)
        with root.for_writing("run"):
            entry = root.history.begin("run")
            time.sleep(2.5)
            root.history.save(entry.model_copy(update={"data_digest": "saved"}))
        assert root.history.entry(1).data_digest == "saved"
    finally:
        server.ask("SET GLOBAL wait_timeout = DEFAULT")
