import random

import pyarrow as pa
import pytest
from tensorflow.core.example.example_pb2 import Example

from tidegate.dataset.shards import encode


def by_the_library(row):
    example = Example()
    for name, value in row.items():
        feature = example.features.feature[name]
        if isinstance(value, str):
            feature.bytes_list.value.append(value.encode())
        elif value is not None:
            feature.float_list.value.append(value)
    return example


@pytest.mark.parametrize("seed", range(20))
def test_examples_equal_those_that_protobuf_builds(seed):
    rng = random.Random(seed)
    # Lengths on both sides of each point where a varint grows.
    lengths = [0, 1, *range(100, 135), *range(16_360, 16_390)]
    makers = [
        (pa.float64(), lambda: rng.choice([None, 0.0, -1.5, rng.uniform(-1e30, 1e30)])),
        (pa.string(), lambda: rng.choice([None, "Zoë\n", "x" * rng.choice(lengths)])),
        (pa.string(), lambda: None),
    ]
    columns = {f"größe {n}" * rng.choice([1, 20]): rng.choice(makers) for n in range(6)}
    arrays = [pa.array([make() for _ in range(40)], kind) for kind, make in columns.values()]
    batch = pa.record_batch(arrays, list(columns)).slice(3, 30)
    assert list(map(Example.FromString, encode(batch))) == list(
        map(by_the_library, batch.to_pylist())
    )
