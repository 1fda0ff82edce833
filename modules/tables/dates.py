"""Moved."""

from tidegate.modules.tables.column_types.date import to_iso

__all__ = ["to_iso"]
