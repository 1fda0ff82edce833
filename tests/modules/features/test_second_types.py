"""Features that are `also` of another type: in the Transform graph, and in the text model."""

import math

import numpy as np
import pytest

from tests.modules.learners.made import serve, table_task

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
