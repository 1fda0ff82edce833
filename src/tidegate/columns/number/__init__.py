"""The number type."""
