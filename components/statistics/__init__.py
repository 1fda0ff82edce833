"""A column's statistics, and tests of whether two samples differ."""
