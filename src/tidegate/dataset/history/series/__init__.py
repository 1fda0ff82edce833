"""Turns series into a table with a row for each series, origin and step ahead."""
