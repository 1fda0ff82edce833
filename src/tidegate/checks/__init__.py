"""The data check: the data fits the schema, is not broken, and has not drifted."""
