"""The date type."""
