"""Cutting rows into train, validation and eval, and shuffling them into shards."""
