"""Every way to a model gives a row the same features and the same answer, alone or in company."""

import dataclasses
import datetime
import math
import random

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import tensorflow_transform as tft

from tests.modules.learners.made import serve
from tidegate.config import Config
from tidegate.modules.learners.task import TableTask
from tidegate.modules.rows import Rows
from tidegate.pipeline.job import Job
from tidegate.pipeline.prediction import predict
from tidegate.pipeline.root import Root
from tidegate.pipeline.runner import local
from tidegate.records.dataset import SPLITS, Dataset
from tidegate.scoring import Scorer

ROWS = 300
NAMES = ["BMI>=30", "a/b", "a b", "größe", "价格", "x$values", "key", "examples", "1st", "%", "a:0"]
NAMES += ["^up", 'say "hi"', "a, b", "_", "label", "weight", "A.B", "[x]", "{{x}}", "ids"]
BLANKS = ["", "NA", "n/a", "NULL", "?", " "]
DAY_FORMATS = ["%Y-%m-%d", "%d/%m/%Y", "%d %B %Y", "%b %d, %Y", "%a, %d %b %Y", "%d.%m.%Y"]


@dataclasses.dataclass(frozen=True)
class Cell:
    text: str
    """In a CSV file."""
    typed: object
    """In a Parquet file."""
    sent: float | str
    """By a client."""


def number(chance):
    if chance.random() < 0.1:
        return Cell(chance.choice(BLANKS), None, math.nan)
    value = chance.choice([-999.0, 0.0, -0.0, 1e30, *[round(chance.gauss(0, 3000), 2)] * 8])
    form = chance.choice(["{}", " {} ", "{:.2f}", "{:,.2f}", "{:.2f} €", "{:.8e}"])
    return Cell(form.format(value), value, value)


def text_from(*choices):
    def draw(chance):
        text = chance.choice(["{}", "{}", " {} ", "\xa0{}"]).format(chance.choice(choices))
        return Cell(text, text, text)

    return draw


def date(chance):
    if chance.random() < 0.1:
        return Cell(blank := chance.choice(BLANKS), None, blank)
    day = datetime.datetime(1990, 1, 1) + datetime.timedelta(days=chance.randrange(15_000))
    day = chance.choice([datetime.datetime(1, 1, 1), datetime.datetime(9999, 12, 31), *[day] * 8])
    if day.year == 1:
        return Cell("0001-01-01", day, "0001-01-01")
    hour = chance.choice([0, 0, chance.randrange(24)])
    form = chance.choice(DAY_FORMATS) + (chance.choice([" %H:%M", " %I:%M %p"]) if hour else "")
    text = chance.choice(["{}", "\xa0{}", "{} "]).format(day.replace(hour=hour).strftime(form))
    return Cell(text, day.replace(hour=hour), text)


WORDS = ["a", "Zoë", "3", "3.0", "007", "TRUE", "true", "two\nlines", "x,y", 'a "b"', "=1", *BLANKS]
KINDS = [
    ({"type": "number", "missing": ["-999"]}, number),
    ({"type": "number", "buckets": [-1, 0, 100]}, number),
    ({"type": "date", "date_order": "dmy", "missing": ["9999-12-31"]}, date),
    ({"type": "category"}, text_from(*WORDS)),
    ({"type": "category", "hash": 50}, text_from(*WORDS)),
    ({"type": "category"}, text_from("NA", "DE", "FR", "")),
    ({"type": "category", "not_missing": ["NA"]}, text_from("NA", "EU", "APAC", "n/a")),
    ({"type": "category", "verbatim": True}, text_from("250", "250.0", "250.00", "4006381333931")),
]


class Served:
    """A drawn table, and the model that a whole run made of it."""

    def __init__(self, seed, folder):
        chance, self.folder = random.Random(seed), folder
        *names, label = chance.sample(NAMES, len(KINDS) + 1)
        kinds = dict(zip(names, KINDS, strict=True))
        self.cells = {name: [kinds[name][1](chance) for _ in range(ROWS)] for name in names}
        self.labels = {label: chance.choices(["no", "yes", "maybe"], k=ROWS)}
        train = self.write("csv", range(ROWS), self.labels)
        self.config = Config(
            name="agreement",
            data={"train": train, "label": label, "split_by": None},
            features={name: settings for name, (settings, _) in kinds.items()},
            model={"name": "wide_deep"},
            train={"max_steps": 40, "l2": 0, "export": "final"},
            gate={"min_accuracy": 0},
        )
        root = Root.of(self.config, str(folder / "root"))
        result = local.run(Job(self.config, root))
        assert result.status == "pushed", result.reasons
        self.export, self.outputs = result.export, root.outputs_of(root.history.entry(1))
        self.model = Scorer(self.export)

    def write(self, ending, rows, labels=None):
        field = "text" if ending == "csv" else "typed"
        columns = {n: [getattr(each[r], field) for r in rows] for n, each in self.cells.items()}
        path = str(self.folder / f"{'train' if labels else 'new'}.{ending}")
        table = pd.DataFrame(columns | (labels or {}), dtype=object)
        getattr(table, f"to_{ending}")(path, index=False)
        return path

    def predict(self, ending, rows):
        out, source = str(self.folder / "out.parquet"), self.write(ending, rows)
        predict(self.export, self.config.data, source, out, key=None, verbatim=True)
        return pd.read_parquet(out).filter(like="probability_").to_numpy()

    def sent(self, rows):
        return {name: [each[row].sent for row in rows] for name, each in self.cells.items()}

    def plain_signature(self, rows):
        arrays = {
            name: np.array(values, object if isinstance(values[0], str) else np.float32)
            for name, values in self.sent(rows).items()
        }
        return self.model.score(arrays).probabilities

    def examples_signature(self, rows):
        examples = [tf.train.Example() for _ in rows]
        for name, values in self.sent(rows).items():
            for example, value in zip(examples, values, strict=True):
                if isinstance(value, str):
                    example.features.feature[name].bytes_list.value.append(value.encode())
                elif not math.isnan(value):
                    example.features.feature[name].float_list.value.append(value)
        return self.model.score_examples([e.SerializeToString() for e in examples]).probabilities


@pytest.fixture(
    scope="module", params=[0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))]
)
def served(request, tmp_path_factory):
    return Served(request.param, tmp_path_factory.mktemp("agreement"))


def test_a_row_gets_one_answer_whichever_way_it_comes_and_whatever_is_beside_it(served):
    wanted = served.plain_signature(range(ROWS))
    assert len(np.unique(wanted.round(4), axis=0)) > 0.99 * ROWS
    chance = random.Random(0)
    for size in (ROWS, 20, 3, 2, 1, 1, 1):
        rows = chance.sample(range(ROWS), size)
        answers = {
            "csv": served.predict("csv", rows),
            "parquet": served.predict("parquet", rows),
            "plain": served.plain_signature(rows),
            "examples": served.examples_signature(rows),
        }
        for way, found in answers.items():
            np.testing.assert_allclose(found, wanted[rows], atol=1e-5, err_msg=f"{way} {rows}")


def test_training_saw_the_features_that_serving_makes(served):
    outputs, config = served.outputs, served.config
    dataset, graph = Dataset.load(outputs.examples), tft.TFTransformOutput(outputs.transform_graph)
    scratch = str(served.folder / "scratch")
    task = TableTask(outputs.examples, dataset, graph, config.model, config.train, scratch)
    trained = Rows.concat(batch for split in SPLITS for batch in task.rows(split)).features
    made = serve(task, **served.sent(range(ROWS)))

    def in_order(features):
        # `numbers` comes last, since the last bit of a tanh depends on its place in the batch.
        matrices = [features[name] for name in ("ids", "missing", "ranks", "numbers")]
        return sorted(np.hstack(matrices).tolist())

    np.testing.assert_allclose(in_order(made), in_order(trained), atol=1e-6)
