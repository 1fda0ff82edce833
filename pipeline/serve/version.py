"""A loaded version that serves requests, and the watcher that replaces it.

The highest version is kept loaded. A new one takes over once it is complete and has made a
prediction.
"""

import base64
import bisect
import contextlib
import gc
import json
import re
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import json_format
from google.protobuf.message import DecodeError

from tidegate.columns import pictures
from tidegate.errors import InputError, message_of
from tidegate.pipeline.serve import protocol
from tidegate.pipeline.serve.protocol import PredictRequest, RequestError, Tensors
from tidegate.records.dataset import IMAGE
from tidegate.records.manifest import DEFAULT_SIGNATURE, EXAMPLES_SIGNATURE, Manifest
from tidegate.releases.serving import Serving
from tidegate.scoring import Scorer

# Decoded, a batch of photos is hundreds of times the size of its request.
_ROWS_AT_ONCE, _IMAGES_AT_ONCE = 4096, 16
_MAX_OUTPUT_VALUES = 1_000_000
# So few rows of a table are scored on the caller's thread, whose CPU time is then their cost.
_QUICK_SECONDS, _FEW_ROWS = 0.005, 64
# TensorFlow's message quotes the value, and Python fails to decode it if that is not UTF-8.
_UNREADABLE = (tf.errors.InvalidArgumentError, UnicodeDecodeError)
_POLL_SECONDS, _RETRY_SECONDS = 1, 5


class LoadedVersion:
    """Its session closes when the last request that holds it has ended."""

    def __init__(self, number: int, folder: str) -> None:
        self.number, self._model = number, Scorer(folder)
        self.signatures = {
            name: {
                key: signature.inputs[key].dtype != tf.string for key in sorted(signature.inputs)
            }
            for name, signature in sorted(self._model.signatures.items())
        }
        self._quick_rows: dict[str, float] = {}
        self.example = self._blank_row()
        self.example_response = json.loads(
            self.predict(json.dumps({"instances": [self.example]}).encode())
        )

    @property
    def manifest(self) -> Manifest:
        return self._model.manifest

    def describe_signatures(self) -> dict[str, Any]:
        return {
            name: json_format.MessageToDict(
                signature, including_default_value_fields=True, preserving_proto_field_name=True
            )
            for name, signature in self._model.signatures.items()
        }

    def predict(self, body: bytes) -> bytes:
        return self.answer(self.parse(body))

    def parse(self, body: bytes) -> PredictRequest:
        return protocol.parse_request(body, self.signatures)

    def is_quick(self, request: PredictRequest) -> bool:
        """Whether the signature's last small request shows that this one will take little time."""
        return len(request) <= self._quick_rows.get(request.signature, 0)

    def answer(self, request: PredictRequest) -> bytes:
        start = time.thread_time()
        response = self._response(request)
        if len(request) <= _FEW_ROWS and not self.manifest.has_images:
            share = (time.thread_time() - start) / _QUICK_SECONDS
            rows = len(request) / max(share, len(request) / _FEW_ROWS)
            # Fewer rows of a slow request need not be any quicker.
            self._quick_rows[request.signature] = rows if share <= 1 else 0
        return response

    def _response(self, request: PredictRequest) -> bytes:
        # A small request to a model of many classes can ask for a huge response.
        if len(request) > (limit := _MAX_OUTPUT_VALUES // max(10, len(self.manifest.classes))):
            raise RequestError(f"This model takes at most {limit:,} examples in a request.", 413)
        if not self.manifest.has_images:
            _require_utf8(request)
        step = _IMAGES_AT_ONCE if self.manifest.has_images else _ROWS_AT_ONCE
        starts = range(0, len(request), step)
        parts = [self._run(request, range(len(request))[start : start + step]) for start in starts]
        outputs = {
            name: np.concatenate([part[name] for part in parts]) for name in sorted(parts[0])
        }
        return protocol.format_response(outputs, request.by_row)

    def _run(self, request: PredictRequest, rows: range) -> Tensors:
        batch = {name: values[rows.start : rows.stop] for name, values in request.tensors.items()}
        try:
            return self._model.run(request.signature, batch)
        except _UNREADABLE as error:
            name, row = self._find_bad_value(request.signature, batch, len(rows))
            place = request.place(name, rows[row])
            raise RequestError(
                f"{place}: the model cannot read this. {_tensorflow_message(error)}"
            ) from None

    def _find_bad_value(self, signature: str, batch: Tensors, size: int) -> tuple[str, int]:
        """TensorFlow names only its own node, so the row and the field are found by bisection."""

        def fails(tensors: Tensors) -> bool:
            try:
                self._model.run(signature, tensors)
            except _UNREADABLE:
                return True
            return False

        def fails_up_to_row(last: int) -> bool:
            return fails({name: values[: last + 1] for name, values in batch.items()})

        def fails_up_to_field(last: int) -> bool:
            return fails(blank | {name: batch[name][row : row + 1] for name in names[: last + 1]})

        names, inputs = list(batch), self.signatures[signature]
        blank = {n: np.full(1, np.nan if inputs[n] else b"", batch[n].dtype) for n in names}
        row = bisect.bisect_left(range(size - 1), True, key=fails_up_to_row)
        return names[bisect.bisect_left(range(len(names) - 1), True, key=fails_up_to_field)], row

    def _blank_row(self) -> dict[str, Any]:
        """Without NaN, which a browser cannot send, and without any value of the data."""
        inputs, tensors = self.signatures[DEFAULT_SIGNATURE], self.manifest.tensors
        row: dict[str, Any] = {name: 0 if is_number else "" for name, is_number in inputs.items()}
        if self.manifest.has_images:
            row[tensors[IMAGE]] = {"b64": base64.b64encode(pictures.blank()).decode()}
        return row


def _require_utf8(request: PredictRequest) -> None:
    """The model would take text in another encoding for a value that it has never seen."""
    for name, values in request.tensors.items():
        for row, value in enumerate(values if values.dtype == object else ()):
            try:
                for text in (
                    _texts_in(value) if request.signature == EXAMPLES_SIGNATURE else [value]
                ):
                    text.decode()
            except (UnicodeDecodeError, DecodeError) as error:
                kind = "a serialized tf.Example" if isinstance(error, DecodeError) else "UTF-8"
                raise RequestError(f"{request.place(name, row)}: this is not {kind}.") from None


def _texts_in(example: bytes) -> list[bytes]:
    features = tf.train.Example.FromString(example).features.feature
    return [text for feature in features.values() for text in feature.bytes_list.value]


def _tensorflow_message(error: tf.errors.OpError | UnicodeDecodeError) -> str:
    """Without the graph's nodes and the paths of the machine that built it."""
    if isinstance(error, UnicodeDecodeError):
        return "It is neither UTF-8 nor a serialized tf.Example."
    first = error.__context__ if isinstance(error.__context__, tf.errors.OpError) else error
    message = re.sub(r"\s*\[\[\{\{node.*", "", first.message, flags=re.DOTALL)
    return re.sub(r"^assertion failed: \[(.*)\]$", r"\1", message, flags=re.DOTALL)[:200]


class VersionWatcher:
    def __init__(self, serving: Serving, number: int, log: Callable[[str], None]) -> None:
        self._serving, self._log = serving, log
        self._problem: str | None = None
        self._has_retired = False
        try:
            self.version = self._load(number)
        except Exception as error:
            raise InputError(
                f"Version {number} cannot be served. {message_of(error)}\n"
                "Restore it, or go back with `tidegate rollback`."
            ) from error

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        stop = threading.Event()

        def watch() -> None:
            while not stop.wait(_RETRY_SECONDS if self._problem else _POLL_SECONDS):
                self.poll()

        (thread := threading.Thread(target=watch)).start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def poll(self) -> None:
        """Whatever goes wrong, the version that is loaded goes on answering."""
        if self._has_retired:
            # A graph is full of cycles, and so would outlast its last request by hours.
            gc.collect()
        before, problem = self.version, None
        try:
            if (number := self._serving.current()) and not self._is_loaded(number):
                self.version = self._load(number)
                self._log(f"Version {number} is in service.")
        except Exception as error:
            problem = f"Still serving version {before.number}. {message_of(error)}"
            if problem != self._problem:
                self._log(problem)
        self._problem, self._has_retired = problem, self.version is not before

    def _is_loaded(self, number: int) -> bool:
        """A root that was deleted and made again has other models under the same numbers."""
        loaded = self.version
        return number == loaded.number and self._serving.manifest(number) == loaded.manifest

    def _load(self, number: int) -> LoadedVersion:
        folder = self._serving.path(number)
        if not self._serving.manifest(number):
            raise InputError(f"{folder} has no readable manifest.")
        if path := self._serving.damaged_file(number):
            raise InputError(f"{path} is incomplete, damaged or missing.")
        return LoadedVersion(number, folder)
