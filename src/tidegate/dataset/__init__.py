"""A source's rows as a dataset: counted, given ids, split, and shuffled into shards."""
