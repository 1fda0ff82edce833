"""`files` on gs:// paths, through Beam's own client and a loopback emulator."""

import calendar
import io
import time

import pytest

from tests.cloud import storage
from tidegate import files
from tidegate.errors import InputError
from tidegate.records.manifest import Manifest
from tidegate.releases import smoke_test
from tidegate.releases.serving import Serving

NAMES = ["a.csv", "b.txt", "sub/c.csv", ".DS_Store", ".git/d.csv", "odd [1]/e.csv", "subway.txt"]


@pytest.fixture(scope="module")
def emulator():
    with storage.running() as store, pytest.MonkeyPatch.context() as patch:
        patch.setenv("STORAGE_EMULATOR_HOST", store.url)
        patch.setattr("apache_beam.internal.gcp.auth.get_service_credentials", lambda _: None)
        yield store


@pytest.fixture
def store(emulator):
    emulator.objects.clear()
    # TensorFlow and the console mark folders with empty objects.
    for name in (*NAMES, "", "sub/"):
        emulator.put(f"tree/{name}", name.encode())
    return emulator


@pytest.mark.parametrize(
    "source",
    ["a.csv", "", "sub", "sub/", "*.csv", "*", "s*", "**/*.csv", "odd [1]", ".git", "nothing*"],
)
def test_a_source_means_what_it_does_on_a_disk(store, tmp_path, source):
    files.copy_folder("gs://bucket/tree", str(tmp_path))
    local = [path.removeprefix(str(tmp_path)) for path in files.expand(f"{tmp_path}/{source}")]
    assert files.expand(f"gs://bucket/tree/{source}") == [f"gs://bucket/tree{p}" for p in local]
    assert local or source == "nothing*"


def test_a_whole_bucket_is_a_folder(store):
    assert len(files.expand("gs://bucket")) == 5
    assert files.size("gs://bucket/tree/sub/c.csv") == len("sub/c.csv")
    assert files.sizes("gs://bucket/tree/odd [1]") == {"e.csv": len("odd [1]/e.csv")}


@pytest.mark.parametrize("zone", ["UTC0", "CET-1CEST,M3.5.0,M10.5.0/3", "EST5EDT,M3.2.0,M11.1.0"])
def test_a_modification_time_is_the_same_in_every_zone(store, monkeypatch, request, zone):
    request.addfinalizer(time.tzset)
    with monkeypatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        modified = files.modified("gs://bucket/tree/a.csv")
    assert modified == calendar.timegm((2024, 7, 1, 12, 0, 0)) + 0.25


@pytest.mark.parametrize("path", ["", "sub", "sub/c.csv"])
def test_a_refused_delete_is_an_error(store, monkeypatch, path):
    monkeypatch.setattr(store, "held", {"tree/sub/c.csv"})
    with pytest.raises(InputError, match="access is denied"):
        files.remove(f"gs://bucket/tree/{path}")


def test_removing_takes_nothing_that_only_begins_alike(store):
    for path in ("sub", "odd [1]/e.csv", "absent"):
        files.remove(f"gs://bucket/tree/{path}")
    left = {name.removeprefix("tree/") for name in store.objects}
    assert left == {"", *NAMES} - {"sub/c.csv", "odd [1]/e.csv"}


def test_an_interrupted_upload_leaves_no_half_file(store, monkeypatch):
    class Torn(io.BytesIO):
        def read(self, size):
            if self.tell():
                raise KeyboardInterrupt
            return super().read(4)

    monkeypatch.setattr(files, "open_read", lambda path: Torn(b"a whole model"))
    with pytest.raises(KeyboardInterrupt):
        files.copy("model", "gs://bucket/serving/1/saved_model.pb")
    assert "serving/1/saved_model.pb" not in store.objects


def test_errors_are_those_of_a_disk_or_say_what_to_do(store):
    for attempt in (files.read, files.modified):
        with pytest.raises(FileNotFoundError):
            attempt("gs://bucket/tree/absent")
    assert files.expand("gs://misspelt/*.csv") == []
    for attempt in (files.expand, files.walk, files.read, lambda path: files.write(path, "")):
        with pytest.raises(InputError, match="access is denied"):
            attempt(f"gs://{storage.FORBIDDEN}/a.csv")
    with pytest.raises(InputError, match="only local, gs:// and s3://"):
        files.expand("az://bucket/a.csv")


@pytest.mark.parametrize("killed", [False, True])
def test_a_failed_publication_is_removed_and_its_number_is_not_used_again(
    store, tmp_path, monkeypatch, killed
):
    serving, model, copy = Serving("gs://bucket/serving"), str(tmp_path), files.copy
    monkeypatch.setattr(smoke_test, "check", Manifest.load)
    Manifest(kind="table", classes=("a", "b"), tensors={}).save(model)
    for name in ("saved_model.pb", "variables/variables.index"):
        files.write(f"{model}/{name}", name)

    def torn(source, target):
        if target == f"{serving.path(2)}/saved_model.pb":
            if killed:
                patch.setattr(files, "remove", lambda path: None)
            raise ConnectionError
        copy(source, target)

    assert serving.publish(model) == 1
    with monkeypatch.context() as patch, pytest.raises(ConnectionError):
        patch.setattr(files, "copy", torn)
        serving.publish(model)
    assert bool(files.walk(serving.path(2))) == killed
    serving.remove_unfinished()
    assert not files.walk(serving.path(2))

    assert serving.publish(model) == 3
    assert (serving.versions(), serving.damaged_file(3)) == ([1, 3], None)
    # All of it was in the bucket before a server could see any, and its graph came last.
    arrivals = store.written[-6:]
    assert [name.split("/")[0] for name in arrivals] == ["serving.drafts"] * 3 + ["serving"] * 3
    assert arrivals[-1] == "serving/3/saved_model.pb"
