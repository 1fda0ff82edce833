"""The run root: its history, its versions, and the digests that key its cache."""
