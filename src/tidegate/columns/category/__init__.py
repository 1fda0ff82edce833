"""The category type."""
