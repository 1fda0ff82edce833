"""The parts of a table's Transform graph."""
