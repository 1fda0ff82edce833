"""From the text of a column to numbers, dates and categories."""
