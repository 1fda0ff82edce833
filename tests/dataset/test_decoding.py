import random

import pyarrow as pa
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder

from tidegate.dataset import shards
from tidegate.dataset.shards import decode
from tidegate.records.dataset import Column


@pytest.mark.parametrize("seed", range(10))
def test_batches_equal_those_of_tfx_bsl(seed):
    rng = random.Random(seed)
    kinds = rng.choice([["number"], ["category"], ["number", "category", "date"]])
    columns = [Column(name=f"größe {n}", type=rng.choice(kinds)) for n in range(rng.randint(1, 8))]

    def record(gaps):
        example = tf.train.Example()
        for column in (column for column in columns if rng.random() >= gaps):
            feature = example.features.feature[column.name]
            if column.type == "number":
                feature.float_list.value.append(rng.uniform(-1e9, 1e9))
            else:
                feature.bytes_list.value.append(rng.randbytes(rng.choice([0, 1, 30, 300])))
        return example.SerializeToString()

    batches = [[record(0), *(record(0.4) for _ in range(rows))] for rows in (0, 50)]
    decoded = list(decode(batches, columns))
    for batch, records in zip(decoded, batches, strict=True):
        batch.validate(full=True)
        assert batch.to_pydict() == ExamplesToRecordBatchDecoder().DecodeBatch(records).to_pydict()


@pytest.mark.parametrize("seed", range(10))
def test_a_shards_copy_reads_as_its_records_do(seed, tmp_path):
    rng = random.Random(seed)
    rows, gaps = rng.randint(1, 40), rng.choice([0, 0.3, 1])

    def cells(values, kind):
        return pa.array(
            [rng.choice(values) if rng.random() >= gaps else None for _ in range(rows)], kind
        )

    wide = Column(name="wide", type="number", centre=1e9)
    table = pa.table(
        {
            "x": cells([0.0, -1.1, 1e30, 16777217.0], pa.float64()),
            "word": cells(["", "é", "a" * 200], pa.string()),
            wide.exact_name: cells(["1700000000.25", "-3"], pa.string()),
        }
    )
    shards.write_table(str(tmp_path), "eval", "part", pa.concat_tables([table[:3], table[3:]]))
    named = {"word": "category", "x": "number", "no word": "category", "no x": "number"}
    columns = [wide, *(Column(name=name, type=kind) for name, kind in named.items())]
    shard = tmp_path / "Split-eval" / "part"
    expected = list(decode(shards.read(str(shard), 7), columns))
    shard.unlink()
    assert list(shards.read_columns(str(shard), columns, 7)) == expected


def test_an_absent_feature_and_an_empty_one_are_both_missing():
    features = ['key: "y" value {}', 'key: "x" value { float_list {} }', 'key: "x" value {}']
    features.append('key: "x" value { float_list { value: 2 } }')
    records = [
        text_format.Parse(f"features {{ feature {{ {text} }} }}", tf.train.Example())
        for text in features
    ]
    serialized = [record.SerializeToString() for record in records]
    (batch,) = decode([serialized], [Column(name="x", type="number")])
    assert batch.to_pydict() == {"x": [None, None, None, [2]]}
    assert batch.schema.field("x").type == pa.large_list(pa.float32())
