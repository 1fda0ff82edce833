"""Moved to pipeline/operations/."""

from tidegate.pipeline.operations.capture import capture_output  # noqa: F401
