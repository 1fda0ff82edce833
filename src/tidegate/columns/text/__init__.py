"""The text type."""
