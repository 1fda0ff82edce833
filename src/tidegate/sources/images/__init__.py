"""Images in folders, in TFRecords, or named by a table."""
