import gzip
import os
import subprocess
import sys

import pyarrow as pa
import pytest

from tests.sources.images import made
from tidegate.errors import InputError
from tidegate.sources import stream
from tidegate.sources.images import folders, rows, tfrecords
from tidegate.sources.images.rows import ImageReader

JPEG = made.encode(made.picture())


def labels(source):
    return [item.label for item in folders.find(str(source)).items()]


@pytest.mark.parametrize("keys", [made.FLAT, made.CONVERTER])
def test_shards_are_known_by_content_whatever_their_names(tmp_path, keys):
    made.shard(tmp_path / "a.gz", made.records([1, 2], keys))
    made.shard(tmp_path / "b.tfrecord", made.records([3], keys), gzipped=True)
    made.shard(tmp_path / "c.txt", made.records([4], keys))
    assert labels(tmp_path) == [1, 2, 3, 4]


def test_a_plain_shard_that_begins_like_gzip_is_plain(tmp_path):
    overhead = len(made.example({"image": bytes(30_000), "label": 7})) - 30_000
    record = made.example({"image": bytes(0x8B1F - overhead), "label": 7})
    path = made.shard(tmp_path / "shard", [record])
    assert path.read_bytes().startswith(b"\x1f\x8b")
    assert labels(path) == [7]


def test_features_are_read_as_tensorflow_wrote_them(tmp_path):
    written = {"größe": -(2**40), "bytes": b"\0\xff", "float": 0.5}
    path = made.shard(tmp_path / "shard", [made.example(written)])
    assert list(tfrecords.read(str(path))) == [(1, written | {"float": None})]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda whole: whole[:-10], "record 3: the shard is cut short"),
        (lambda whole: whole + b"12345", "record 4: the shard is cut short"),
        (lambda whole: gzip.compress(whole)[:-100], "record 3: the shard is cut short"),
        (lambda whole: whole[:-50] + b"?!" + whole[-48:], "record 3: the shard is damaged"),
        (lambda whole: bytes(100) + whole[100:], "record 1: the shard is damaged"),
    ],
)
def test_a_damaged_shard_is_named_with_its_record(tmp_path, damage, message):
    whole = made.shard(tmp_path / "train-2", made.records([0, 1, 2])).read_bytes()
    made.put(tmp_path / "train-1", damage(whole))
    with pytest.raises(InputError, match=f"train-1, {message}"):
        labels(tmp_path)


def test_an_empty_shard_is_counted_among_the_files_left_out(tmp_path):
    made.shard(tmp_path / "train-0", made.records([0]))
    empty = made.shard(tmp_path / "train-1", [])
    assert folders.find(str(tmp_path)).skipped == [str(empty)]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (made.example({"image_raw": JPEG, "label": 1}), 'key "image" .* has image_raw, label'),
        (b"\xff\xff\xff", "not a tf.Example"),
    ],
    ids=["another key", "another message"],
)
def test_a_record_of_another_kind_is_named(tmp_path, record, message):
    path = made.shard(tmp_path / "shard", [*made.records([0]), record])
    with pytest.raises(InputError, match=f"shard, record 2: .*{message}"):
        labels(path)


def test_clutter_is_ignored_and_anything_else_is_counted(tmp_path):
    for name in (".DS_Store", "cat/Thumbs.db", "cat/README", "README.md", "cat/._1.jpg"):
        made.put(tmp_path / name, b"clutter")
    made.put(tmp_path / "cat/clip.mov", b"a film")
    for name in ("cat/1.JPEG", "cat/no extension", "dog/puppies/2.jpg"):
        made.put(tmp_path / name, JPEG)
    assert labels(tmp_path) == ["cat", "cat", "dog"]
    assert folders.find(str(tmp_path)).skipped == [str(tmp_path / "cat/clip.mov")]


def test_a_glob_takes_classes_from_below_its_fixed_part(tmp_path):
    root = made.folder(tmp_path / "my [photos]", {"cat": 1, "dog": 2})
    assert labels(root) == labels(f"{root}/") == ["cat", "dog", "dog"]
    root = root.rename(tmp_path / "photos")
    assert labels(root / "*/*[01].png") == ["cat", "dog"]


def test_a_name_that_is_not_utf8_can_still_be_written(tmp_path):
    made.put(tmp_path / os.fsdecode(b"caf\xe9/1.jpg"), JPEG)
    assert labels(tmp_path) == ["caf\\xe9"]


def test_images_and_shards_together_or_neither_are_refused(tmp_path):
    made.put(tmp_path / "photos.zip", b"PK\3\4")
    with pytest.raises(InputError, match="no images or TFRecords"):
        labels(tmp_path)
    made.put(tmp_path / "cat/1.jpg", JPEG)
    made.shard(tmp_path / "shard", made.records([0]))
    with pytest.raises(InputError, match="both TFRecords"):
        labels(tmp_path)


def test_tables_are_told_from_images(tmp_path):
    table = made.put(tmp_path / "tables/a.csv.gz", gzip.compress(b"BMI,age\n20,30\n" * 9))
    made.put(tmp_path / "tables/chart.png", JPEG)
    made.put(made.folder(tmp_path / "photos", {"a": 3, "b": 3}) / "labels.csv", b"a,b\n")
    shard = made.shard(tmp_path / "shard.csv", made.records([0]), gzipped=True)
    expected = {table: False, table.parent: False, tmp_path / "photos": True, shard: True}
    assert {path: folders.looks_like_images(str(path)) for path in expected} == expected


def streamed(place):
    parts = ImageReader().parts(folders.find(place))
    read = pa.Table.from_batches(stream.batches(parts, ["image"], ["file"])).to_pydict()
    return list(zip(read["file"], read["image"], strict=True))


def test_stream_keeps_the_input_order_and_needs_no_labels(tmp_path):
    # Large and small in turn, so that threads finish out of order.
    given = [made.encode(made.picture(n, *[20 + n % 3 * 200] * 2), "BMP") for n in range(30)]
    paths = [str(made.put(tmp_path / f"loose/{n:02}.bmp", bmp)) for n, bmp in enumerate(given)]
    assert streamed(str(tmp_path / "loose")) == list(zip(paths, given, strict=True))
    assert streamed(paths[3]) == [(paths[3], given[3])]

    named = made.example({"image/encoded": JPEG, "image/filename": b"a.jpg"})
    shard = made.shard(tmp_path / "shard", [named, made.example({"image": JPEG})])
    assert streamed(str(shard)) == [("a.jpg", JPEG), ("shard#2", JPEG)]


def test_stream_holds_only_a_few_large_images_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "_BLOCK_BYTES", 3 * len(JPEG))
    for n in range(10):
        made.put(tmp_path / f"{n}.jpg", JPEG)
    parts = ImageReader().parts(folders.find(str(tmp_path)))
    assert [len(batch) for batch in stream.batches(parts, ["image"])] == [3, 3, 3, 1]


def test_stream_names_a_bad_image(tmp_path):
    made.put(tmp_path / "cut.jpg", JPEG[:-40])
    with pytest.raises(InputError, match=r"cut\.jpg: the image is cut short"):
        streamed(str(tmp_path))


def test_reading_needs_neither_tensorflow_nor_beam(tmp_path):
    shard = made.shard(tmp_path / "shard", made.records([0]))
    script = (
        "import sys; from tidegate.dataset import new_data, survey;"
        "from tidegate.sources.images import folders, rows;"
        "(part,) = rows.ImageReader().parts(folders.find(sys.argv[1]));"
        "assert len(next(part.rows()).images) == 1;"
        "assert not {'tensorflow', 'apache_beam'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script, shard], check=True)
