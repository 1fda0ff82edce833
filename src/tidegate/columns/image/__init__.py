"""A column of encoded images."""
