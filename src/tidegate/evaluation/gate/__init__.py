"""The gate: scoring the candidate and the served model, comparing them, and the verdict."""
