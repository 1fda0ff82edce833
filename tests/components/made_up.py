"""Small data sets in the forms that the statistics and the data check take."""

from collections import Counter

import numpy as np
import pyarrow as pa
from tfx_bsl.coders.example_coder import RecordBatchToExamplesEncoder

from tidegate.checks.internals import Summarise
from tidegate.columns.profiles import Statistics
from tidegate.dataset import shards
from tidegate.records.dataset import NO_CLASS, Column, Dataset, split_folder


def batch(table):
    """From arrays by name, with NaN or None where a value is missing."""
    columns = {}
    for name, values in table.items():
        stored = pa.float32() if is_number(values) else pa.large_binary()
        flat = pa.array(
            values.astype("f4" if is_number(values) else object), stored, from_pandas=True
        )
        valid = flat.is_valid().to_numpy(zero_copy_only=False)
        offsets = pa.array(np.append(0, np.cumsum(valid)), mask=np.append(~valid, False))
        columns[name] = pa.LargeListArray.from_arrays(offsets, flat.drop_null())
    return pa.RecordBatch.from_pydict(columns)


def is_number(values):
    return values.dtype.kind in "fiu"


def statistics(table):
    summarise = Summarise([Column(name="review", type="text")])
    partial = summarise.add_input(summarise.create_accumulator(), batch(table))
    return Statistics.FromString(summarise.extract_output(partial))


def dataset(splits, dates=(), **fields):
    fields = {"kind": "table", "label": "label"} | fields
    roles = {fields.get(role) for role in ("label", "key", "weight")}
    types = dict.fromkeys(dates, "date") | {"review": "text"}
    columns = [
        Column(name=name, type=types.get(name, "number" if is_number(values) else "category"))
        for name, values in splits["train"].items()
        if name not in roles
    ]
    counts = {split: Counter(table[fields["label"]].tolist()) for split, table in splits.items()}
    if fields.get("task") == "regression":
        counts = {split: {NO_CLASS: each.total()} for split, each in counts.items()}
    return Dataset(columns=columns, counts=counts, **fields)


def write_examples(folder, splits, shard_rows=1000, **fields):
    for split, table in splits.items():
        records = RecordBatchToExamplesEncoder().encode(batch(table))
        for start in range(0, max(len(records), 1), shard_rows):
            shard = f"{split_folder(str(folder), split)}/shard-{start}"
            shards.write(shard, records[start : start + shard_rows])
    described = dataset(splits, **fields)
    described.save(str(folder))
    return described


def reviews(rows, seed):
    """Texts whose words follow Zipf's law. A tenth are missing."""
    random = np.random.default_rng(seed)
    words = np.array(["w" + "".join("abcdefghij"[int(d)] for d in str(n)) for n in range(5000)])
    shares = np.cumsum(1 / np.arange(1, len(words) + 1))
    texts = [
        " ".join(words[shares.searchsorted(random.uniform(0, shares[-1], size))])
        for size in random.integers(8, 40, rows)
    ]
    return np.where(random.random(rows) < 0.1, None, np.array(texts, object))


def people(rows, seed, products=200):
    """A sample of one source, with every awkward kind of column."""
    random = np.random.default_rng(seed)

    def zipf(values, prefix):
        shares = 1 / np.arange(1, values + 1)
        drawn = random.choice(values, rows, p=shares / shares.sum())
        return np.array([f"{prefix}{index}" for index in drawn], object)

    return {
        "age": random.integers(18, 80, rows).astype(float),
        "balance": random.normal(0, 50, rows),
        "income": random.lognormal(10, 2, rows),
        "gain": np.where(random.random(rows) < 0.92, 0, random.lognormal(8, 1, rows)),
        "children": random.poisson(1, rows).astype(float),
        "member": (random.random(rows) < 0.3).astype(float),
        "score": np.where(random.random(rows) < 0.4, np.nan, random.random(rows)),
        "colour": random.choice(
            np.array(["red", "green", "blue", None]), rows, p=[0.5, 0.3, 0.15, 0.05]
        ),
        "country": zipf(40, "country "),
        "product": zipf(products, "product "),
        "label": random.choice(np.array(["no", "yes"], object), rows, p=[0.75, 0.25]),
    }
