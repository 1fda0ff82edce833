"""What a run's Beam steps made, in a form that can be compared between runners."""

import re
import struct

import pytest
from google.protobuf.json_format import MessageToDict
from tensorflow_metadata.proto.v0.statistics_pb2 import DatasetFeatureStatisticsList


def on_disk(root):
    found = (path for path in (root / "artifacts").rglob("*") if path.is_file())
    return {str(path.relative_to(root)): path.read_bytes() for path in found}


def in_bucket(store, root):
    names = (name for name in store.objects if name.startswith(root) and not name.endswith("/"))
    return {name.removeprefix(f"{root}/"): store.objects[name] for name in names}


def assert_same(remote, local):
    """Both map the names of a root's files to their content."""
    assert _examples(remote) == _examples(local) != {}
    assert _row_ids(remote) == _row_ids(local) != {}
    # Sums come out a little differently when their parts are added in another order.
    assert _statistics(remote) == {
        path: pytest.approx(value, rel=1e-9) if isinstance(value, float) else value
        for path, value in _statistics(local).items()
    }
    assert _vocabularies(remote) == _vocabularies(local)
    has_images = any(folder.startswith("Pixels-") for folder in _examples(local))
    assert bool(_vocabularies(local)) != has_images


def _matching(root, pattern):
    matches = ((re.fullmatch(f"artifacts/{pattern}", name), name) for name in sorted(root))
    return [(match[1], root[name]) for match, name in matches if match]


def _examples(root):
    """Each folder's records, in their order."""
    from tensorflow.core.example.example_pb2 import Example

    records = {}
    for folder, shard in _matching(root, r"ExampleGen/examples/\d+/((?!Ids-|Arrow-)\w+-\w+)/.*"):
        at = 0
        while at < len(shard):
            (size,) = struct.unpack_from("<Q", shard, at)
            example = Example.FromString(shard[at + 12 : at + 12 + size])
            records.setdefault(folder, []).append(example.SerializeToString(deterministic=True))
            at += size + 16
    return records


def _row_ids(root):
    return dict(_matching(root, r"ExampleGen/examples/\d+/(Ids-.*)"))


def _statistics(root):
    flat = {}
    for split, content in _matching(root, r"StatisticsGen/statistics/\d+/(.*)/FeatureStats.pb"):
        (dataset,) = DatasetFeatureStatisticsList.FromString(content).datasets
        for feature in dataset.features:
            flat.update(_leaves(f"{split}/{feature.path.step[0]}", MessageToDict(feature)))
    assert flat
    return flat


def _leaves(path, value):
    if not isinstance(value, dict | list):
        yield path, value
        return
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield from _leaves(f"{path}/{key}", inner)


def _vocabularies(root):
    return dict(_matching(root, r"Transform/transform_graph/\d+/transform_fn/assets/(.*)"))
