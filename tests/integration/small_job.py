"""A small table whose label depends on three columns, so a model is as good as those it reads."""

import numpy as np

CONFIG = """\
name: small
data: {train: train.csv, eval: eval.csv, label: label, key: id}
features: {a: number, b: number, region: category}
model: {name: wide_deep}
train: {epochs: 8}
gate: {metric: accuracy, confidence: null, min_examples: null}
"""
WORSE = ["features.b=null"]
BETTER = ["features.c=number"]


def write_table(path, rows, seed):
    random = np.random.default_rng(seed)
    a, b, c = random.normal(size=(3, rows))
    region = random.choice(["north", "south"], rows)
    label = np.where(1.5 * a + b + c > 0, "yes", "no")
    lines = [
        f"{seed}-{n},{a[n]:.3f},{b[n]:.3f},{c[n]:.3f},{region[n]},{label[n]}\n" for n in range(rows)
    ]
    path.write_text("id,a,b,c,region,label\n" + "".join(lines))


def write_job(folder):
    write_table(folder / "train.csv", 1500, seed=1)
    write_table(folder / "eval.csv", 1000, seed=2)
    (folder / "job.yaml").write_text(CONFIG)
    return folder / "job.yaml"
