"""Shards of tf.Example: writing them from Arrow, and reading them back."""
