"""What every type of column must do. A new type needs an entry in `CASES`, and no new test."""

import dataclasses
import datetime
import itertools
import math
import subprocess
import sys
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import tensorflow as tf
from tensorflow_metadata.proto.v0 import schema_pb2

from tests.components.made_up import reviews
from tidegate.columns import COLUMN_TYPES
from tidegate.columns.cells import Cells, SourceFile
from tidegate.columns.roles import ColumnSample
from tidegate.columns.summary import ColumnSummary, Profiler
from tidegate.config import Data, Feature
from tidegate.config.data import Dialect
from tidegate.config.features import TYPE_SETTINGS
from tidegate.records.dataset import MISSING_MARKERS, TYPE_NAMES, Column
from tidegate.records.findings import ColumnFindings
from tidegate.sources.formats.layout import FileLayout

ROWS = 600
SPACES = [chr(code) for code in range(sys.maxunicode) if chr(code).isspace()]
PADDING = ["", "\u200b", "\u180e", "\ufeff", *SPACES]
CORES = ["3.0", "-3.0", "3.00", "a3.0", "TRUE", "False", "truer", "", "é", "a  b", "3.0\n3.0"]


@dataclasses.dataclass
class Case:
    draw: Callable
    """From a seed to the cells of a sound column."""
    stored: dict
    """Cells, and what the reader makes of each."""
    wrong: list
    sent: list
    """What a client may send."""
    tidied: Callable
    """From a stored value to what the graph should have."""
    changed: Callable
    """From a cell to one of a column that has gone wrong."""
    fault: str | None
    """What the data check calls that."""


def drawn(spell):
    return lambda seed: [spell(n) for n in np.random.default_rng(seed).integers(0, 900, ROWS)]


CASES = {
    "number": Case(
        draw=drawn(lambda n: f"{20 + n / 16:.4f}"),
        stored={"1e3": 1000, "$1,234.50": 1234.5, "(5)": -5},
        wrong=["forty", "inf", "1e39"],
        sent=[0.0, -1.5, 3e38, math.nan, math.inf],
        tidied=np.float32,
        changed=lambda cell: str(float(cell) * 1000),
        fault="looks to be in other units",
    ),
    "date": Case(
        draw=drawn(lambda n: str(datetime.date(2024, 1, 1) + datetime.timedelta(int(n) % 30))),
        stored={"13.03.2024": "2024-03-13", "9 March 2024 5:05 PM": "2024-03-09T17:05:00"},
        wrong=["soon", "2023-02-29"],
        sent=[" 3/9/2024 ", "March 9th, 2024", "2024-03-09 07:05:00.25+02:00", "?", ""],
        tidied=lambda iso: f"{iso}T00"[:13],
        changed=lambda cell: cell.replace("2024", "1970"),
        fault=None,
    ),
    "text": Case(
        draw=lambda seed: list(filter(None, reviews(2 * ROWS, seed)))[:ROWS],
        stored={"TRUE": "TRUE", "cafe\u0301  au lait": "café  au lait"},
        wrong=[],
        sent=["  two\t words\n", "\u2003naïve", " N/A ", ""],
        tidied=lambda text: " ".join(text.split()),
        changed=lambda cell: cell.replace("w", "ш"),
        fault="looks to be in another language or encoding",
    ),
    "category": Case(
        draw=drawn(lambda n: ["red", "green", "blue"][n % 3]),
        stored={"3.0": "3", "TRUE": "true", "00501": "00501", "cafe\u0301": "café"},
        wrong=[],
        sent=["".join(parts) for parts in itertools.product(PADDING, CORES, PADDING)],
        tidied=str,
        changed=str.upper,
        fault="looks recoded",
    ),
}


@pytest.fixture(params=COLUMN_TYPES)
def name(request):
    return request.param


def column_of(name):
    return Column(name="x", type=name, date_order="dmy", not_missing=(), is_fixed=True)


def cells_of(name, texts):
    text = pc.utf8_trim_whitespace(pa.array(map(str, texts), pa.string()))
    data = Data(train="unread", label="y")
    file = SourceFile(FileLayout("a.csv", ("x",)), [{"x": text}], data, ())
    lines = np.arange(len(text))
    return Cells(column_of(name), "x", text, None, lines, file, [], is_label=False, is_scored=False)


def read(name, texts):
    """Null for a wrong cell too."""
    parsed, is_wrong = COLUMN_TYPES[name].parse(cells_of(name, texts))
    return pc.if_else(is_wrong, pa.scalar(None, parsed.type), parsed)


def tensor(name, values):
    return tf.constant(values, tf.as_dtype(COLUMN_TYPES[name].dtype))


def batches(name, texts):
    parsed = read(name, texts)
    return [parsed[start : start + 250] for start in range(0, len(parsed), 250)]


def survey_of(name, texts):
    summary = ColumnSummary(column_of(name), capacity=2048)
    for batch in batches(name, texts):
        summary.add(batch)
    return summary.survey()


def profile_of(name, texts):
    profiler = Profiler([column_of(name)])
    for batch in batches(name, texts):
        profiler.add(pa.record_batch([batch], ["x"]))
    (profile,) = profiler.profiles().values()
    return profile


def test_the_config_and_the_records_know_the_same_types():
    assert tuple(COLUMN_TYPES) == TYPE_NAMES == tuple(TYPE_SETTINGS) == tuple(CASES)
    assert set().union(*TYPE_SETTINGS.values()) <= Feature.model_fields.keys()


def test_the_types_load_no_heavy_library_until_they_need_it():
    heavy = {"tensorflow", "apache_beam", "tfx", "scipy.stats"}
    script = f"import sys, tidegate.columns.summary; sys.exit(bool({heavy} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_it_is_the_first_to_recognise_its_column(name):
    text = pa.array(CASES[name].draw(0))
    sample = ColumnSample("x", text, text, ROWS, False, None, Dialect())
    roles = (each.recognise(sample) for each in COLUMN_TYPES.values())
    assert next(filter(None, roles)).type == name


def test_it_reads_its_spellings(name):
    cells = cells_of(name, CASES[name].stored)
    assert read(name, CASES[name].stored).to_pylist() == list(CASES[name].stored.values())
    assert COLUMN_TYPES[name].infer_format(cells, iter(())).keys() <= Column.model_fields.keys()


def test_a_wrong_cell_is_found_and_quoted(name):
    sound, wrong = CASES[name].draw(0)[:3], CASES[name].wrong
    cells = cells_of(name, sound + wrong)
    assert COLUMN_TYPES[name].parse(cells)[1].to_pylist() == [False] * 3 + [True] * len(wrong)
    for value in wrong:
        problem, cure = COLUMN_TYPES[name].problem(value, cells)
        assert f'"{value}"' in problem and cure


def test_a_missing_value_is_no_mistake_and_is_missing_in_the_graph(name):
    column_type, markers = COLUMN_TYPES[name], [*MISSING_MARKERS, "NA", "Null"]
    parsed, is_wrong = column_type.parse(cells_of(name, markers))
    assert parsed.null_count == len(markers) and not any(is_wrong.to_pylist())

    stored = column_type.to_numpy(parsed)
    assert stored.dtype == column_type.dtype
    np.testing.assert_equal(stored.tolist(), [column_type.missing] * len(markers))
    for part in column_type.graph.values(tensor(name, stored[:, None])):
        assert np.all(part.numpy() == b"" if part.dtype == tf.string else np.isnan(part))


def test_the_graph_reads_what_a_client_sends_as_the_reader_does(name):
    column_type, case, column = COLUMN_TYPES[name], CASES[name], column_of(name)
    graph, parsed = column_type.graph, read(name, case.sent)
    wanted = [column_type.missing if v is None else case.tidied(v) for v in parsed.to_pylist()]
    # Training reads what the reader stored, the gate sends that, and a client its own spelling.
    stored, sent = tensor(name, column_type.to_numpy(parsed)), tensor(name, case.sent)
    for values in (stored, graph.serve(stored, column), graph.serve(sent, column)):
        np.testing.assert_array_equal(graph.tidy(values, column), tensor(name, wanted))


def test_the_graph_fills_the_slots_that_it_names_alike_alone_and_in_a_batch(name):
    column_type = COLUMN_TYPES[name]
    graph, stored = column_type.graph, column_type.to_numpy(read(name, CASES[name].draw(0)[:80]))
    two_features = tensor(name, stored.reshape(40, 2))
    parts, slots = graph.values(two_features), graph.slots("x", Feature(type=name))
    for dtype, is_number in [(tf.float32, True), (tf.string, False)]:
        width = sum(part.shape[1] for part in parts if part.dtype == dtype)
        assert width == 2 * sum(slot.is_number == is_number for slot in slots)
    alone = zip(*(graph.values(row[None]) for row in two_features), strict=True)
    for part, rows in zip(parts, alone, strict=True):
        np.testing.assert_array_equal(part, np.concatenate(rows))


def test_its_summaries_count_as_python_does(name):
    cells = CASES[name].draw(0)
    survey = survey_of(name, [*cells, "", "?"])
    assert (survey.missing, survey.distinct) == (2, len(set(cells)))
    profile = profile_of(name, [*cells, "", "?"])
    assert (profile.rows, profile.present) == (ROWS + 2, ROWS)
    for each in (profile, profile_of(name, ["", "?"])):
        assert COLUMN_TYPES[name].figures(each).keys() <= ColumnFindings.model_fields.keys()
        assert each.outline().present == each.present


def test_it_is_the_first_to_recognise_its_entry_of_a_schema(name):
    column_type, feature = COLUMN_TYPES[name], schema_pb2.Feature()
    default = schema_pb2.TensorRepresentation.DefaultValue()
    column_type.declare(feature, default)
    column_type.expect(feature, profile_of(name, CASES[name].draw(0)))
    assert next(each for each in COLUMN_TYPES.values() if each.describes(feature)) is column_type
    assert default.WhichOneof("kind") == ("float" if column_type.is_numeric else "bytes") + "_value"


def findings(name, cells):
    """The least p-value against a sound sample, and what each test of breakage says."""
    column_type = COLUMN_TYPES[name]
    old, new = (profile_of(name, each) for each in (CASES[name].draw(0), cells))
    tests = (column_type.breakage, column_type.input_breakage, column_type.gross_breakage)
    faults = [[change for change, _ in test(new.outline(), [old.outline()])] for test in tests]
    return min(each.outcome.p_value for each in column_type.differences(old, new)), faults


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_another_sample_has_neither_drifted_nor_broken(name, seed):
    p_value, faults = findings(name, CASES[name].draw(seed))
    assert p_value > 0.001 and not any(faults)


def test_a_changed_column_has_drifted_and_its_fault_is_named(name):
    case = CASES[name]
    p_value, faults = findings(name, map(case.changed, case.draw(1)))
    assert p_value < 1e-9
    assert all(case.fault in each if case.fault else not each for each in faults)


def test_its_usual_values_can_be_read_back(name):
    outline = profile_of(name, CASES[name].draw(0)).outline()
    values = COLUMN_TYPES[name].usual_values(outline, 50, np.random.default_rng(0))
    assert len(values) == 50 and not read(name, values).null_count


def test_its_effects_are_tried_with_values_of_its_type(name):
    column_type = COLUMN_TYPES[name]
    values = tensor(name, column_type.to_numpy(read(name, CASES[name].draw(0)))).numpy()
    sweeps = column_type.sweeps(values, np.random.default_rng(0).random((ROWS, 2)))
    assert len({trial.point for trial in sweeps[0].trials}) > 1
    for trial in (trial for sweep in sweeps for trial in sweep.trials):
        assert trial.values.dtype == values.dtype and len(trial.values) == len(trial.rows) > 0
    typical = column_type.typical(values, 16)
    assert typical.dtype == values.dtype and len(typical) == 16
