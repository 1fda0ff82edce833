"""The TFX components, and the plain functions that they call."""
