"""`files` on s3:// paths, against MinIO from before and after Amazon's new checksums."""

import os
import time

import pytest
from apache_beam.io.aws.s3io import S3IO

from tests.cloud import minio
from tidegate import files
from tidegate.errors import InputError

pytestmark = pytest.mark.slow

# A listing gives 1,000 objects at most.
PARTS = 1010


@pytest.fixture(scope="module", params=[minio.OF_2024, minio.NEWEST])
def bucket(request, tmp_path_factory):
    with minio.running(tmp_path_factory.mktemp("minio"), request.param) as client:
        yield client


def test_a_folder_of_over_a_thousand_objects_is_listed_and_removed_whole(bucket):
    names = [f"many/odd [1]/{number:04}.csv" for number in range(PARTS)]
    for name in (*names, "many/", "many/.hidden", "many more"):
        bucket.put_object(Bucket="bucket", Key=name, Body=b"" if name == "many/" else b"abc")
    paths = [f"s3://bucket/{name}" for name in names]
    assert files.expand("s3://bucket/many") == files.expand("s3://bucket/many/**/*.csv") == paths
    assert set(files.sizes("s3://bucket/many").values()) == {3}
    files.remove(paths[0])
    assert files.walk("s3://bucket/many/odd [1]") == paths[1:]
    files.remove("s3://bucket/many")
    left = bucket.list_objects_v2(Bucket="bucket", Prefix="many")["Contents"]
    assert [each["Key"] for each in left] == ["many more"]


@pytest.mark.parametrize("size", [0, 1, 17 << 20])
def test_what_is_written_is_read(bucket, size):
    files.write(path := "s3://bucket/sizes/a", content := os.urandom(size))
    files.copy(path, copy := "s3://bucket/sizes/b")
    assert (files.read(copy), files.size(copy)) == (content, size)
    assert abs(files.modified(copy) - time.time()) < 600
    with files.open_read(copy) as stream:
        stream.seek(size // 2)
        assert stream.read(8) == content[size // 2 :][:8]


def test_errors_are_those_of_a_disk_or_say_what_to_do(bucket, monkeypatch):
    for attempt in (files.read, files.size, lambda path: files.copy(path, "s3://bucket/b")):
        with pytest.raises(FileNotFoundError):
            attempt("s3://bucket/absent")
    with pytest.raises(FileNotFoundError):
        files.write("s3://misspelt/a", "a")
    assert files.expand("s3://misspelt/*.csv") == []
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    for attempt in (files.expand, files.walk, files.read, lambda path: files.write(path, "")):
        with pytest.raises(InputError, match=r"access is denied.*AWS_ACCESS_KEY_ID"):
            attempt("s3://bucket/a.csv")


def test_beams_own_client_can_write_and_delete_too(bucket):
    path = "s3://bucket/beam/part"
    assert not files.is_file(path)
    beam = S3IO(options={})
    with beam.open(path, "wb") as stream:
        stream.write(b"abc")
    assert files.read(path) == b"abc"
    assert beam.delete_files([path]) == [(path, None)]
    assert not files.is_file(path)
