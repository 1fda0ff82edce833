"""What a sample shows of a table: the role of each column, its classes and its leaks."""
