"""Features that are `also` of another type: in the Transform graph, and in the text model."""

import math

import numpy as np
import pytest

from tests.modules.learners.made import serve, table_task
from tidegate.modules.learners import text
from tidegate.modules.learners.task import load_rows

ROWS = 200
TITLES = ["senior tax clerk", "junior tax clerk", "senior road officer", "chief"]
WORDS = np.random.default_rng(0).choice(["late", "wet", "box", "door", "kind"], (ROWS, 6))
TABLE = {
    "boss": ["777", *(str(100 + n % 8) for n in range(1, ROWS))],
    "unit": [777.0, *(float(n % 5) for n in range(1, ROWS))],
    "title": ["qzj", *(TITLES[n % 4] for n in range(1, ROWS))],
    "note": list(map(" ".join, WORDS)),
    "x": [float(n) for n in range(ROWS)],
    "y": [float(n % 4) for n in range(ROWS)],
}
FEATURES = {
    "boss": {"type": "category", "also": "number"},
    "unit": {"type": "number", "also": "category"},
    "title": {"type": "category", "also": "text"},
    "note": "text",
    "x": "number",
}


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    return table_task(folder, TABLE, FEATURES, name="trees", crosses=[["boss", "title", "unit"]])


def test_a_model_gets_both_and_a_new_or_rare_code_is_unknown(task):
    sent = {"boss": ["101", " 101.0", "106", "104.5", "777", "A7", "9" * 40]}
    found = serve(task, **sent, unit=[0.0, -0.0, 3.0, 2.5, 777.0, math.nan, 1e30])

    def column(matrix, name):
        place = [slot.name for slot in task.encoding.slots].index(name)
        return found[matrix][:, place] - (task.encoding.first_ids[place] if matrix == "ids" else 0)

    for name in ("boss", "unit (category)"):
        ids = column("ids", name)
        assert 0 < ids[0] == ids[1] != ids[2] > 0 and not ids[3:].any()
    for name in ("boss (number)", "unit"):
        ranks = column("ranks", name)
        assert ranks[0] == ranks[1] < ranks[3] < ranks[2] < ranks[4]
    assert list(column("ranks", "boss (number)")[5:]) == [0.5, 0.5]
    assert [task.inputs()[name].name for name in ("boss", "unit")] == ["string", "float32"]
    assert [slot.name for slot in task.encoding.slots if slot.is_code] == ["boss (number)"]


def test_the_text_model_holds_a_repeated_text_once_and_computes_the_same(task):
    data, _ = load_rows(task, splits=("train",))
    inputs = text.TextInputs(data)
    matrix = inputs.matrix(data.rows)
    factors = text.factors(matrix, inputs.vocabulary)
    of_title = (inputs.vocabulary.terms >> text.HASH_BITS) // len(text.KINDS) == 1
    of_title = matrix[:, np.flatnonzero(of_title)]
    assert (of_title.getnnz(axis=1) > 10).sum() == ROWS - 1
    assert factors[0].nnz == matrix.nnz - of_title.nnz + ROWS

    random, factored, dense = np.random.default_rng(0), text.FactoredMatrix(*factors), matrix.A
    weights, of_rows = random.normal(size=(matrix.shape[1], 2)), random.normal(size=(ROWS, 2))
    np.testing.assert_allclose(factored @ weights, dense @ weights, atol=1e-5)
    for power in (1, 2):
        expected = (dense**power).T @ of_rows
        np.testing.assert_allclose(factored.column_sums(of_rows, power), expected, atol=1e-4)
    expected = matrix.sign().power(2).T @ of_rows
    terms = slice(inputs.terms)
    np.testing.assert_allclose(factored.column_sums(of_rows, 0)[terms], expected[terms], atol=1e-4)
