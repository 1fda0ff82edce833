"""The examples that a job reads, as stored: splits, row ids and shards."""
