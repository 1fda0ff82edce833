"""Every way to a model gives a row the same features and the same answer, alone or in company."""

import dataclasses
import datetime
import functools
import json
import math
import random
import unicodedata
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import tensorflow_transform as tft

import tidegate
from tests.modules.learners.made import serve
from tidegate.config import Config
from tidegate.errors import InputError
from tidegate.modules.learners.task import TableTask
from tidegate.pipeline.job import Job
from tidegate.pipeline.prediction import predict
from tidegate.pipeline.root import Root
from tidegate.pipeline.runner import local
from tidegate.pipeline.serve.protocol import RequestError
from tidegate.pipeline.serve.version import LoadedVersion
from tidegate.records.dataset import SPLITS, Dataset
from tidegate.scoring import Scorer

ROWS = 300
NAMES = ["BMI>=30", "a/b", "a b", "größe", "价格", "x$values", "key", "examples", "1st", "%", "a:0"]
NAMES += ["^up", 'say "hi"', "a, b", "_", "label", "weight", "A.B", "[x]", "{{x}}", "ids"]
BLANKS = ["", "NA", "n/a", "NULL", "?", " "]
DAY_FORMATS = ["%Y-%m-%d", "%d/%m/%Y", "%d %B %Y", "%b %d, %Y", "%a, %d %b %Y", "%d.%m.%Y"]
ZONES = ["UTC", "Asia/Kolkata", "Europe/Berlin", "America/Los_Angeles"]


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
        return Cell(*(unicodedata.normalize(chance.choice(["NFC", "NFD"]), text) for _ in range(3)))

    return draw


def large_number(chance):
    if chance.random() < 0.1:
        return Cell("", None, math.nan)
    # Float32 has one value for all of these.
    value = 1_767_225_600_000 + chance.randrange(4000) / 4
    return Cell(str(value), value, value)


def duration(chance):
    minutes = chance.randrange(60, 600)
    text = chance.choice(["{}:{:02}", "{}:{:02}:00", "{}h {}m"]).format(*divmod(minutes, 60))
    return Cell(text, datetime.timedelta(minutes=minutes), 60.0 * minutes)


def boolean(chance):
    truth = chance.random() < 0.5
    return Cell(str(truth), int(truth), chance.choice([str(truth).upper(), str(int(truth))]))


def instant(chance):
    """The CSV file has New York's clock, the Parquet file UTC, and a client any other."""
    moment = datetime.datetime.fromtimestamp(chance.randrange(10**9, 17 * 10**8), ZoneInfo("UTC"))
    text, sent = (
        moment.astimezone(ZoneInfo(z)) for z in ("America/New_York", chance.choice(ZONES))
    )
    form = chance.choice(["%Y-%m-%dT%H:%M:%S%z", "%d/%b/%Y:%H:%M:%S %z", "%a %b %d %H:%M %Z %Y"])
    return Cell(str(text), moment, sent.strftime(form))


def epoch(chance):
    seconds = chance.randrange(10**9, 17 * 10**8)
    moment = datetime.datetime.fromtimestamp(seconds, ZoneInfo("Asia/Tokyo"))
    return Cell(f"{seconds}000", moment, chance.choice([f"{seconds}000", moment.isoformat()]))


def birth(chance):
    day = datetime.date(1950, 1, 1) + datetime.timedelta(days=chance.randrange(18_000))
    return Cell(text := f"{day:%d/%m/%y}", day, text)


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
    ({"type": "category"}, text_from("Na", "K", "서울", "Việt")),
    ({"type": "category"}, boolean),
    ({"type": "text"}, text_from("très bon café", "déjà vu à Zürich", "がんばって", "")),
    ({"type": "number", "buckets": [1_767_225_600_500]}, large_number),
    ({"type": "number"}, duration),
    ({"type": "date"}, instant),
    ({"type": "date"}, epoch),
    ({"type": "date", "first_year": 1930}, birth),
]


class Served:
    """A drawn table, and the model that a whole run made of it."""

    def __init__(self, seed, folder):
        chance, self.folder = random.Random(seed), folder
        *names, label = chance.sample(NAMES, len(KINDS) + 1)
        kinds = dict(zip(names, KINDS, strict=True))
        self.cells = {name: [kinds[name][1](chance) for _ in range(ROWS)] for name in names}
        self.labels = {label: chance.choices(["no", "yes", "maybe"], k=ROWS)}
        self.name_of = {draw: name for name, (_, draw) in kinds.items()}
        features = {name: settings for name, (settings, _) in kinds.items()}
        features["later"] = {"expression": f"`{self.name_of[large_number]}` - 1767225600000"}
        train = self.write("csv", range(ROWS), self.labels)
        self.config = Config(
            name="agreement",
            data={"train": train, "label": label, "split_by": None},
            features=features,
            model={"name": "wide_deep"},
            train={"max_steps": 40, "l2": 0, "export": "final"},
            gate={"min_accuracy": 0},
        )
        root = Root.of(self.config, str(folder / "root"))
        result = local.run(Job(self.config, root))
        assert result.status == "pushed", result.reasons
        self.export, self.outputs = result.export, root.outputs_of(root.history.entry(1))
        self.server = LoadedVersion(1, self.export)
        self.signatures = tf.saved_model.load(self.export).signatures
        self.models = functools.cache(Scorer)
        self.tensors = self.server.manifest.tensors

    def write(self, ending, rows, labels=None):
        path = str(self.folder / f"{'train' if labels else 'new'}.{ending}")
        table = self.frame("text" if ending == "csv" else "typed", rows, labels)
        getattr(table, f"to_{ending}")(path, index=False)
        return path

    def frame(self, field, rows, labels=None):
        columns = {n: [getattr(each[r], field) for r in rows] for n, each in self.cells.items()}
        return pd.DataFrame(columns | (labels or {}), dtype=object)

    def predict(self, ending, rows):
        out, source = str(self.folder / "out.parquet"), self.write(ending, rows)
        predict(self.export, self.config.data, source, out, verbatim=True, models=self.models)
        return pd.read_parquet(out).filter(like="probability_").to_numpy()

    def sent(self, rows):
        return {name: [each[row].sent for row in rows] for name, each in self.cells.items()}

    def bare(self, signature, inputs):
        """Through TensorFlow alone, each input in the type that the signature gives it."""
        function = self.signatures[signature]
        specs = function.structured_input_signature[1]
        tensors = {name: tf.constant(inputs[name], spec.dtype) for name, spec in specs.items()}
        return function(**tensors)["probabilities"].numpy()

    def inputs(self, rows, spell=lambda value: value):
        return {self.tensors[n]: list(map(spell, each)) for n, each in self.sent(rows).items()}

    def request(self, inputs):
        answer = self.server.predict(json.dumps({"inputs": inputs}).encode())
        return json.loads(answer)["outputs"]["probabilities"]

    def examples(self, rows):
        examples = [tf.train.Example() for _ in rows]
        for name, values in self.sent(rows).items():
            for example, value in zip(examples, values, strict=True):
                features = example.features.feature
                if isinstance(value, str):
                    features[name].bytes_list.value.append(value.encode())
                elif name == self.name_of[large_number]:
                    features[f"{name} (exact)"].bytes_list.value.append(str(value).encode())
                elif not math.isnan(value):
                    features[name].float_list.value.append(value)
        return {"examples": [example.SerializeToString() for example in examples]}


@pytest.fixture(
    scope="module", params=[0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))]
)
def served(request, tmp_path_factory):
    return Served(request.param, tmp_path_factory.mktemp("agreement"))


def test_a_row_gets_one_answer_whichever_way_it_comes_and_whatever_is_beside_it(served):
    wanted = served.bare("serving_default", served.inputs(range(ROWS)))
    assert len(np.unique(wanted.round(4), axis=0)) > 0.99 * ROWS
    chance = random.Random(0)
    for size in (ROWS, 20, 3, 2, 1, 1, 1):
        rows = chance.sample(range(ROWS), size)
        answers = {
            "csv": served.predict("csv", rows),
            "parquet": served.predict("parquet", rows),
            "plain": served.bare("serving_default", served.inputs(rows)),
            "text": served.bare("text", served.inputs(rows, str)),
            "examples": served.bare("examples", served.examples(rows)),
            "serve": served.request(served.inputs(rows)),
        }
        for way, found in answers.items():
            np.testing.assert_allclose(found, wanted[rows], atol=1e-5, err_msg=f"{way} {rows}")


@pytest.mark.slow
@pytest.mark.parametrize("served", [0], indirect=True)
def test_the_python_api_gives_a_data_frame_the_same_answers(served):
    wanted = served.bare("serving_default", served.inputs(range(ROWS)))
    frame = served.frame("typed", range(ROWS))
    found = tidegate.predict(served.config, frame, root=str(served.folder / "root"))
    np.testing.assert_allclose(found.filter(like="probability_"), wanted, atol=1e-5)


def test_only_a_column_that_float32_would_blur_is_a_float64(served):
    specs = served.signatures["serving_default"].structured_input_signature[1]
    name = served.tensors[served.name_of[large_number]]
    assert [each for each, spec in specs.items() if spec.dtype == tf.float64] == [name]
    row = served.inputs([0])
    answers = [served.request(row | {name: [1_767_225_600_000 + n]})[0] for n in (100, 101)]
    assert answers[0] != answers[1]


@pytest.mark.parametrize(
    ("draw", "value"),
    [(date, "not a date"), (date, "2024-02-30"), (date, "06/13/2024 15:00"), (number, math.inf)],
)
def test_a_value_that_cannot_be_read_is_an_error_whichever_way_it_comes(served, draw, value):
    name = served.name_of[draw]
    inputs = served.inputs([0]) | {served.tensors[name]: [value]}
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"{value} is not"):
        served.bare("serving_default", inputs)
    with pytest.raises(RequestError, match=f"inputs.{served.tensors[name]}.*{value} is not"):
        served.request(inputs)
    frame, path = served.frame("text", [0]), str(served.folder / "wrong.csv")
    frame.assign(**{name: value}).to_csv(path, index=False)
    features = served.config.features
    with pytest.raises(InputError, match=f'line .*"{value}"'):
        predict(served.export, served.config.data, path, f"{path}.out", features=features)


def test_training_saw_the_features_that_serving_makes(served):
    outputs, config = served.outputs, served.config
    dataset, graph = Dataset.load(outputs.examples), tft.TFTransformOutput(outputs.transform_graph)
    scratch = str(served.folder / "scratch")
    # Other models add a text model's scores, which in training are out of fold.
    trees = config.model.model_copy(update={"name": "trees"})
    task = TableTask(outputs.examples, dataset, graph, trees, config.train, scratch)
    trained = [batch.features for split in SPLITS for batch in task.transformed(split)]
    made = serve(task, **served.sent(range(ROWS)))

    def in_order(batches):
        # `numbers` comes last, since the last bit of a tanh depends on its place in the batch.
        names = ("ids", "missing", "ranks", "numbers")
        return sorted(np.block([[batch[name] for name in names] for batch in batches]).tolist())

    np.testing.assert_allclose(in_order([made]), in_order(trained), atol=1e-6)
