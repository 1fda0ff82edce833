"""The path that checkpoints.py imports."""

from tidegate.metrics.held_out import Measured

__all__ = ["Measured"]
