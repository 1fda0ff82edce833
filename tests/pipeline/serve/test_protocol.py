import base64
import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tidegate.pipeline.serve import protocol

SIGNATURES = {"serving_default": {"age": True, "town": False}, "examples": {"examples": False}}
ROW = {"age": 1, "town": "a"}


def read(body):
    return protocol.parse_request(
        body if isinstance(body, bytes) else json.dumps(body).encode(), SIGNATURES
    )


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.tuples(st.floats(width=32), st.text()), min_size=1, max_size=3))
def test_rows_columns_and_base64_give_the_same_tensors(rows):
    ages, towns = zip(*rows, strict=True)
    packed = [{"b64": base64.b64encode(town.encode()).decode()} for town in towns]
    by_row = {"instances": [{"town": town, "age": age} for age, town in rows]}
    for request in map(read, [by_row, {"inputs": {"age": ages, "town": packed}}]):
        np.testing.assert_array_equal(request.tensors["age"], np.float32(ages))
        assert request.tensors["town"].tolist() == [town.encode() for town in towns]


@pytest.mark.parametrize("form", ["instances", "inputs"])
def test_a_lone_input_needs_no_name(form):
    request = read({"signature_name": "examples", form: [{"b64": "AP\n8"}, "a"]})
    assert request.tensors["examples"].tolist() == [b"\x00\xff", b"a"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"", "not JSON"),
        (b"\xff{}", "not JSON"),
        pytest.param(b"[" * 100_000, "not JSON", id="deep"),
        ([ROW], 'either "instances" or "inputs"'),
        ({"instances": [ROW], "inputs": {}}, 'either "instances" or "inputs"'),
        ({"instances": [ROW], "signature_name": "other"}, 'signature_name: "other"'),
        ({"instances": []}, "instances must be a list"),
        ({"instances": [[1, "a"]]}, 'instances[0] must be an object with "age", "town"'),
        ({"instances": [ROW, {"age": 1}]}, 'instances[1] lacks "town"'),
        ({"instances": [ROW | {"id": 1}]}, 'instances[0]: the model has no input "id"'),
        ({"instances": [{"Age": 1, "town": ""}]}, 'Did you mean "age"'),
        ({"instances": [ROW, ROW | {"age": None}]}, "instances[1].age: null is not a number"),
        ({"instances": [ROW | {"age": "1"}]}, 'age: "1" is not a number'),
        ({"instances": [ROW | {"age": True}]}, "age: true is not a number"),
        ({"instances": [ROW | {"age": [1]}]}, "age: a list is not a number"),
        ({"instances": [ROW | {"age": 10**400}]}, "is too large"),
        ({"instances": [ROW | {"town": 7}]}, "town: 7 is not a string"),
        ({"instances": [ROW | {"town": "\ud800"}]}, "is not valid Unicode"),
        ({"instances": [ROW | {"town": {"b64": "a_b?"}}]}, "is not valid base64"),
        ({"inputs": ROW}, "inputs.age must be a list"),
        ({"inputs": {"age": [1]}}, 'inputs lacks "town"'),
        ({"inputs": {"age": [1], "town": ["a", "b"]}}, "inputs.town has a length of 2"),
        ({"inputs": {"age": [1, 2], "town": ["a", None]}}, "inputs.town[1]: null"),
    ],
)
def test_a_bad_request_is_refused_by_its_field(body, message):
    with pytest.raises(protocol.RequestError) as raised:
        read(body)
    assert message in str(raised.value) and raised.value.status == 400


def test_an_answer_has_the_form_of_its_question():
    outputs = {"label": np.array(["Å".encode()], object), "p": np.float32([[0.1, math.inf]])}
    row = {"label": "Å", "p": [0.1, math.inf]}
    assert json.loads(protocol.format_response(outputs, by_row=True)) == {"predictions": [row]}
    columns = {name: [value] for name, value in row.items()}
    assert json.loads(protocol.format_response(outputs, by_row=False)) == {"outputs": columns}
