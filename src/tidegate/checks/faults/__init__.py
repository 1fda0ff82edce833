"""What tells broken data from data that has only moved."""
