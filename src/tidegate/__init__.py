"""tidegate: from a table or a set of images to a model that is safe to serve."""

__version__ = "0.1.0"
