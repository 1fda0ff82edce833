"""The JSON of TensorFlow Serving's `:predict`.

Nothing is accepted that the real server refuses, so a client that works here works there.
"""

import base64
import dataclasses
import json
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt

from tidegate.errors import did_you_mean
from tidegate.records.manifest import DEFAULT_SIGNATURE
from tidegate.wording import some

Tensors = Mapping[str, npt.NDArray[Any]]
Inputs = Mapping[str, bool]
"""A signature's inputs, and whether each is a number. Otherwise it is a string."""

_LARGEST = float(np.finfo(np.float32).max)
_IGNORED_IN_BASE64 = str.maketrans("", "", " \t\r\n=")
_SHOWN = 60


class RequestError(Exception):
    """An error of the client's. The message is sent as it is."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


@dataclasses.dataclass(frozen=True)
class PredictRequest:
    signature: str
    tensors: Tensors
    by_row: bool

    def __len__(self) -> int:
        return len(next(iter(self.tensors.values())))

    def place(self, name: str, row: int) -> str:
        return _place(self.by_row, name, row)


def parse_request(body: bytes, signatures: Mapping[str, Inputs]) -> PredictRequest:
    try:
        request = json.loads(body.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise RequestError(f"The body is not JSON in UTF-8: {error}.") from None
    if not isinstance(request, dict) or ("instances" in request) == ("inputs" in request):
        raise RequestError('The body must be an object with either "instances" or "inputs".')
    signature = request.get("signature_name", "")
    if not isinstance(signature, str) or (signature or DEFAULT_SIGNATURE) not in signatures:
        raise RequestError(f"signature_name: {_shown(signature)} is not one of {some(signatures)}.")

    signature, by_row = signature or DEFAULT_SIGNATURE, "instances" in request
    inputs = signatures[signature]
    lists = (
        _of_rows(request["instances"], inputs) if by_row else _of_columns(request["inputs"], inputs)
    )
    tensors = {name: _tensor(lists[name], name, inputs[name], by_row) for name in inputs}
    return PredictRequest(signature, tensors, by_row)


def format_response(outputs: Tensors, by_row: bool) -> bytes:
    lists = {name: _plain(values) for name, values in outputs.items()}
    if not by_row:
        return json.dumps({"outputs": lists}).encode()
    rows = [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    return json.dumps({"predictions": rows}).encode()


def _of_rows(rows: Any, inputs: Inputs) -> dict[str, list[Any]]:
    _require_list(rows, "instances")
    if len(inputs) == 1 and not _has_names(rows[0]):
        return dict.fromkeys(inputs, rows)
    for number, row in enumerate(rows):
        _require_names(row, inputs, f"instances[{number}]")
    return {name: [row[name] for row in rows] for name in inputs}


def _of_columns(given: Any, inputs: Inputs) -> dict[str, list[Any]]:
    columns = dict.fromkeys(inputs, given) if len(inputs) == 1 and not _has_names(given) else given
    _require_names(columns, inputs, "inputs")
    first = next(iter(columns))
    for name, values in columns.items():
        _require_list(values, f"inputs.{name}")
        if len(values) != len(columns[first]):
            raise RequestError(
                f"inputs.{name} has a length of {len(values):,}, "
                f"and inputs.{first} of {len(columns[first]):,}."
            )
    return dict(columns)


def _has_names(value: Any) -> bool:
    return isinstance(value, dict) and not _is_base64(value)


def _is_base64(value: Any) -> bool:
    return isinstance(value, dict) and len(value) == 1 and isinstance(value.get("b64"), str)


def _require_list(value: Any, place: str) -> None:
    if not (isinstance(value, list) and value):
        raise RequestError(f"{place} must be a list of one or more, not {_shown(value)}.")


def _require_names(value: Any, inputs: Inputs, place: str) -> None:
    if not _has_names(value):
        raise RequestError(f"{place} must be an object with {some(inputs)}, not {_shown(value)}.")
    if value.keys() == inputs.keys():
        return
    absent = [name for name in inputs if name not in value]
    if (extra := next((name for name in value if name not in inputs), None)) is not None:
        hint = did_you_mean(extra[:_SHOWN], absent) or (absent and f" It lacks {some(absent)}.")
        raise RequestError(f"{place}: the model has no input {_shown(extra)}.{hint or ''}")
    raise RequestError(
        f'{place} lacks {some(absent)}. Send a missing number as NaN, and a missing string as "".'
    )


def _tensor(values: list[Any], name: str, is_number: bool, by_row: bool) -> npt.NDArray[Any]:
    convert: Callable[[Any], Any] = _number if is_number else _string
    converted: list[Any] = []
    for value in values:
        try:
            converted.append(convert(value))
        except ValueError as error:
            place = _place(by_row, name, len(converted))
            raise RequestError(f"{place}: {_shown(value)} {error}") from None
    return np.array(converted, np.float64 if is_number else object)


def _number(value: Any) -> float:
    if type(value) not in (int, float):
        raise ValueError("is not a number. Send a missing one as NaN, without quotes.")
    if _LARGEST < abs(value) < math.inf:
        raise ValueError("is too large for a float32.")
    return float(value)


def _string(value: Any) -> bytes:
    if not (isinstance(value, str) or _is_base64(value)):
        raise ValueError('is not a string. Send a missing one as "", and bytes as {"b64": "..."}.')
    try:
        if isinstance(value, str):
            return value.encode()
        digits = value["b64"].translate(_IGNORED_IN_BASE64)
        return base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    except ValueError:
        raise ValueError(
            f"is not valid {'Unicode' if isinstance(value, str) else 'base64'}."
        ) from None


def _plain(values: npt.NDArray[Any]) -> Any:
    if values.dtype == object:
        return [value.decode(errors="replace") for value in values]
    if values.dtype.kind != "f":
        return values.tolist()
    # Through text, so that a float32 has only the digits that it needs.
    return values.astype(str).astype(float).tolist()


def _place(by_row: bool, name: str, row: int) -> str:
    return f"instances[{row}].{name}" if by_row else f"inputs.{name}[{row}]"


def _shown(value: Any) -> str:
    if isinstance(value, list | dict) and value and not _is_base64(value):
        return "a list" if isinstance(value, list) else "an object"
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _SHOWN else f"{text[:_SHOWN]}…"
