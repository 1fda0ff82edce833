"""The script that a user might write in place of tidegate: default LightGBM, on one thread.

    python benchmarks/lightgbm_script.py TRAIN.csv TEST.csv

Like a run, it holds a fifth of TRAIN out to score, and stops early on a tenth of the rest. It
prints the CPU seconds up to that point, and then the log loss on TEST. The label has two classes.
"""

import json
import sys
import time

import lightgbm
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

LABEL = "label"
_PARAMETERS = {"objective": "binary", "num_threads": 1, "verbosity": -1}
_MOST_ROUNDS, _PATIENCE = 1000, 20


def read(path: str) -> pa.Table:
    return csv.read_csv(path, convert_options=csv.ConvertOptions(strings_can_be_null=True))


def as_numbers(table: pa.Table, codes: dict[str, pa.Array]) -> tuple[np.ndarray, np.ndarray]:
    """The features and the label. A string becomes its place in `codes`."""
    columns = {
        name: pc.index_in(column, codes[name]) if name in codes else column
        for name, column in zip(table.column_names, table.columns, strict=True)
    }
    label = columns.pop(LABEL).to_numpy()
    floats = [column.cast(pa.float32(), safe=False).to_numpy() for column in columns.values()]
    return np.stack(floats).T, label


def log_loss(model: lightgbm.Booster, features: np.ndarray, label: np.ndarray) -> float:
    of_one = model.predict(features, num_threads=1)
    return float(-np.log(np.where(label, of_one, 1 - of_one).clip(1e-15)).mean())


def main() -> None:
    table = read(sys.argv[1])
    strings = [field.name for field in table.schema if field.type == pa.string()]
    codes = {name: table[name].unique().drop_null() for name in (*strings, LABEL)}
    categories = [n for n, name in enumerate(table.drop([LABEL]).column_names) if name in codes]
    features, label = as_numbers(table, codes)

    part = np.digitize(np.random.default_rng(0).random(len(label)), [0.72, 0.8])
    train, validation, held_out = ((features[part == n], label[part == n]) for n in range(3))
    data = lightgbm.Dataset(*train, categorical_feature=categories)
    stopping = lightgbm.early_stopping(_PATIENCE, verbose=False)
    model = lightgbm.train(
        _PARAMETERS, data, _MOST_ROUNDS, [data.create_valid(*validation)], callbacks=[stopping]
    )
    log_loss(model, *held_out)
    result = {"cpu_seconds": time.process_time()}
    print(json.dumps(result | {"log_loss": log_loss(model, *as_numbers(read(sys.argv[2]), codes))}))


if __name__ == "__main__":
    main()
