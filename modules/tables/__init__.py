"""Features and models for tables."""
