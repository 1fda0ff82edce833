"""Presets, and the public data sets that they use."""
