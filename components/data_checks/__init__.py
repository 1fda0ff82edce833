"""What DataCheck asks of the data: that it fits the schema, and has not drifted."""
