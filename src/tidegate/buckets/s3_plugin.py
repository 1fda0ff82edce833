"""Beam's workers are told to import this as they start. It gives their TensorFlow `s3://`."""

from tidegate.buckets import s3

s3.load_tensorflow_plugin()
