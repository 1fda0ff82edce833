"""Importing this gives TensorFlow `s3://`. Beam's workers are told to, as they start."""

import ctypes
import importlib

from tidegate.buckets import s3

s3.share_settings()
importlib.import_module("tensorflow_io")

# The plug-in aborts in a static destructor, which would turn every exit code into 134
# (github.com/tensorflow/io/issues/1912). So once Python has finished, the process ends at once.
_libc = ctypes.CDLL(None)
_libc.on_exit(_libc["_exit"], None)
