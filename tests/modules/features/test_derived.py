import math
import textwrap

import numpy as np
import pytest
import tensorflow as tf

from tests.modules.learners.made import serve, table_task
from tidegate.config import expression
from tidegate.errors import InputError
from tidegate.modules.features.derived import computed
from tidegate.records.dataset import Column

NAN = np.nan
VALUES = {
    "a": [1.0, -3.0, 12.0, NAN],
    "b": [2.0, -3.0, NAN, 5.0],
    "start": ["2023-12-31", "2024-03-01T23", "", "2024-02-30"],
    "end": ["2024-03-01T05:30:00", "2024-02-28", "2024-01-01", "2024-01-01"],
    "plan": ["pro", " pro ", "free", "?"],
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a > 1", [0, 0, 1, NAN]),
        ("a >= b", [0, 1, NAN, NAN]),
        ("(a == b) + (a != 1) * 2", [0, 3, NAN, NAN]),
        ("-3 < a <= 12", [1, 0, 1, NAN]),
        ("log(abs(a))", [0, np.log(3), np.log(12), NAN]),
        ("log(a) < 1", [1, NAN, 0, NAN]),
        ("min(a, b, 0)", [0, -3, NAN, NAN]),
        ("max(0, a)", [1, 0, 12, NAN]),
        ("days_between(start, end)", [61, -2, NAN, NAN]),
        ("days_between('2024-01-01', end)", [60, 58, 0, 0]),
        ('plan == "pro"', [1, 1, 0, NAN]),
        ("plan != 'pro'", [0, 0, 1, NAN]),
        ('plan == ""', [0, 0, 0, 1]),
    ],
)
def test_what_is_made_of_a_missing_value_is_missing(text, expected):
    inputs = {name: tf.constant(values)[:, tf.newaxis] for name, values in VALUES.items()}
    types = expression.column_types(text)
    columns = {name: Column(name=name, type=type_) for name, type_ in types.items()}
    np.testing.assert_allclose(computed(text, inputs, columns)[:, 0], expected, rtol=1e-6)


TRAIN = {
    "price": [float(row) for row in range(1, 41)],
    "mail": ["a@x.org", "b@y.org", "c@x.org", "d@y.org"] * 10,
    "code": ["1", "2"] * 20,
    "day": ["2024-03-09", "2024-03-10T17:30:00"] * 20,
    "y": ["no", "yes"] * 20,
}
CODE = """
def domain(mail):
    return tf.strings.regex_replace(mail, ".*@", "")

def size(mail, day):
    return 100 * tf.strings.length(mail) + tf.strings.length(day)

def dear(price):
    return price > tft.mean(price)

def known(code):
    pairs = tf.lookup.KeyValueTensorInitializer(["1"], [7])
    return tf.lookup.StaticHashTable(pairs, 0).lookup(code)
"""


def with_code(folder, code, features, **splits):
    file = folder / "mine.py"
    imports = "import tensorflow as tf, tensorflow_transform as tft"
    file.write_text(f"{imports}\n{textwrap.dedent(code).strip()}\n")
    named = {name: {"function": f"{file}:{name}", **rest} for name, rest in features.items()}
    return table_task(folder, TRAIN, named, **splits)


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    features = {
        "size": {"columns": {"mail": "category", "day": "date"}, "buckets": [13, 700, 713, 714]},
        "dear": {"columns": {"price": "number"}},
        "domain": {"type": "category", "columns": ["mail"]},
        "known": {"type": "category", "columns": {"code": "category"}},
    }
    made = with_code(folder, CODE, features)
    (folder / "mine.py").unlink()
    return made


def ids(task, name, **sent):
    place = [slot.name for slot in task.encoding.slots].index(name)
    return list(serve(task, **sent)["ids"][:, place] - task.encoding.first_ids[place])


def test_a_function_makes_a_category_without_its_file(task):
    x, same, y, unknown = ids(task, "domain", mail=["q@x.org", "r@x.org", "q@y.org", "q@z.org"])
    assert x == same and {x, y} == {1, 2} and unknown == 0


def test_a_function_gets_a_clients_values_as_it_got_the_files(task):
    mails, days = [" a@x.org\t", "a@x.org", "N/A", ""], ["9 March 2024", "n/a", "2024-03-09", ""]
    sizes = np.array([713, 700, 13, 0])
    expected = 1 + np.searchsorted([13, 700, 713, 714], sizes, side="right")
    assert ids(task, "size", mail=mails, day=days) == list(expected)


def test_a_function_may_use_analyzers_and_tables(task):
    below, above, missing = serve(task, price=[20.0, 21.0, math.nan])["ranks"][:, 1]
    assert (below, above, missing) == (0, 1, 0)
    one, other, same = ids(task, "known", code=["1", "2", "3"])
    assert one != other == same


@pytest.mark.parametrize(
    ("code", "line", "message"),
    [
        ("def f(code):\n    x = 1\n    return tf.nope(code)", 4, "AttributeError"),
        ("def f(code):\n    return (", 3, "SyntaxError"),
        ("def f(a, b):\n    return a", 2, r"other arguments. Write f\(code\)"),
        ("def f(code):\n    pass", 2, "returns NoneType"),
        ("def f(code):\n    return tf.size(code)", 2, r"returns shape \(\)"),
        ("def f(code):\n    return code", 2, "returns string.*type: category"),
        ("def f(code):\n    return tf.py_function(len, [code], tf.int32)", 3, "runs Python"),
        ("def f(code):\n    return tf.Variable([1.0])[:]", 3, "variables"),
    ],
)
def test_a_mistake_names_the_line(tmp_path, code, line, message):
    with pytest.raises(InputError, match=f"mine.py, line {line}: .*{message}"):
        with_code(tmp_path, code, {"f": {"columns": ["code"]}})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "line", "message"),
    [
        ('tf.strings.to_number(tf.strings.regex_replace(code, "^$", "0"))', 3, "string: oops"),
        ('tf.strings.to_number(tf.strings.regex_replace(code, "oops", "0"))', 3, "even a missing"),
        ("tf.strings.length(code)[1:]", 2, "one value for every row"),
    ],
)
def test_so_does_a_failure_on_any_split_or_on_a_missing_value(tmp_path, body, line, message):
    splits = {"eval": {**TRAIN, "code": ["oops"] * 40}}
    with pytest.raises(InputError, match=f"(?s)mine.py, line {line}: it fails.*{message}"):
        with_code(
            tmp_path, f"def f(code):\n    return {body}", {"f": {"columns": ["code"]}}, **splits
        )
