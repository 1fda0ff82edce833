"""Loads a SavedModel with TensorFlow's C API, as TensorFlow Serving does, and runs it.

This is a script for a fresh process, and it imports the standard library alone: whatever
answers here owes nothing to Python code or to ops that another package registered.

    python -I c_loader.py LIBRARY EXPORT < calls.json

A call is {"feeds": {tensor: value}, "fetches": [tensor]}, for one example. A value is a float,
or bytes spelt as Latin-1. The last line of output holds each call's fetched values.
"""

import ctypes
import json
import sys
from ctypes import c_char_p, c_double, c_float, c_int, c_int64, c_size_t, c_void_p
from typing import Any

FLOAT, DOUBLE, STRING = 1, 2, 7
SIZES = {FLOAT: 4, DOUBLE: 8, STRING: 24}

P = c_void_p


class Port(ctypes.Structure):
    _fields_ = (("operation", P), ("index", c_int))


# Each function's result and arguments. Every handle is a plain pointer.
PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "TF_NewStatus": (P,),
    "TF_GetCode": (c_int, P),
    "TF_Message": (c_char_p, P),
    "TF_NewGraph": (P,),
    "TF_NewSessionOptions": (P,),
    "TF_LoadSessionFromSavedModel": (P, P, P, c_char_p, P, c_int, P, P, P),
    "TF_GraphOperationByName": (P, P, c_char_p),
    "TF_OperationOutputType": (c_int, Port),
    "TF_AllocateTensor": (P, c_int, P, c_int, c_size_t),
    "TF_TensorData": (P, P),
    "TF_TensorType": (c_int, P),
    "TF_TensorElementCount": (c_int64, P),
    "TF_StringInit": (None, P),
    "TF_StringCopy": (None, P, c_char_p, c_size_t),
    "TF_StringGetDataPointer": (P, P),
    "TF_StringGetSize": (c_size_t, P),
    "TF_SessionRun": (None, P, P, P, P, c_int, P, P, c_int, P, c_int, P, P),
}


class Session:
    def __init__(self, library: str, export: str) -> None:
        self.tf = ctypes.CDLL(library)
        for name, (result, *arguments) in PROTOTYPES.items():
            getattr(self.tf, name).restype = result
            getattr(self.tf, name).argtypes = arguments
        self.status, self.graph = self.tf.TF_NewStatus(), self.tf.TF_NewGraph()
        options, tags = self.tf.TF_NewSessionOptions(), (c_char_p * 1)(b"serve")
        self.handle = self.tf.TF_LoadSessionFromSavedModel(
            options, None, export.encode(), tags, 1, self.graph, None, self.status
        )
        self._check()

    def run(self, feeds: dict[str, float | str], fetches: list[str]) -> list[Any]:
        ports = self._ports(list(feeds))
        inputs = (P * len(feeds))(*map(self._tensor, ports, feeds.values()))
        outputs = (P * len(fetches))()
        fed = (ports, inputs, len(feeds))
        fetched = (self._ports(fetches), outputs, len(fetches))
        self.tf.TF_SessionRun(self.handle, None, *fed, *fetched, None, 0, None, self.status)
        self._check()
        return [self._value(tensor) for tensor in outputs]

    def _ports(self, tensors: list[str]) -> Any:
        ports = (Port * len(tensors))()
        for port, tensor in zip(ports, tensors, strict=True):
            name, _, index = tensor.partition(":")
            port.operation = self.tf.TF_GraphOperationByName(self.graph, name.encode())
            port.index = int(index or 0)
        return ports

    def _tensor(self, port: Port, value: float | str) -> Any:
        dtype = self.tf.TF_OperationOutputType(port)
        tensor = self.tf.TF_AllocateTensor(dtype, (c_int64 * 1)(1), 1, SIZES[dtype])
        data = self.tf.TF_TensorData(tensor)
        if isinstance(value, str):
            self.tf.TF_StringInit(data)
            self.tf.TF_StringCopy(data, value.encode("latin-1"), len(value))
        else:
            (c_double if dtype == DOUBLE else c_float).from_address(data).value = value
        return tensor

    def _value(self, tensor: Any) -> list[float] | str:
        data = self.tf.TF_TensorData(tensor)
        if self.tf.TF_TensorType(tensor) == STRING:
            start, size = self.tf.TF_StringGetDataPointer(data), self.tf.TF_StringGetSize(data)
            return ctypes.string_at(start, size).decode("latin-1")
        return list((c_float * self.tf.TF_TensorElementCount(tensor)).from_address(data))

    def _check(self) -> None:
        if self.tf.TF_GetCode(self.status):
            sys.exit(self.tf.TF_Message(self.status).decode(errors="replace"))


if __name__ == "__main__":
    session = Session(*sys.argv[1:])
    print(json.dumps([session.run(**call) for call in json.load(sys.stdin)]))
