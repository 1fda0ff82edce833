"""Importing this gives TensorFlow `s3://`. Beam's workers are told to, as they start."""

import importlib

from tidegate.buckets import s3

s3.share_settings()
importlib.import_module("tensorflow_io")
