"""Makes an ordinary table from rows or raw events, and the tables that are related to them.

partitions.py  reads each table, and divides its rows by key
events.py      aggregates the events of one partition
rows.py        makes the rows to be predicted, and their labels
coverage.py    finds a stale or cut table of events
making.py      runs these in turn, on Beam or in this process
"""
