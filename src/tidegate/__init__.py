"""tidegate: from a table or a set of images to a model that is safe to serve."""

from tidegate import moved

__version__ = "0.1.0"

moved.install()
