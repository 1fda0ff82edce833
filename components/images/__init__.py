"""Reads labelled images from folders and TFRecords. Only `ingest` imports TensorFlow or Beam."""
