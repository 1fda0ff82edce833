"""The command line: the only part that touches the terminal, descriptors or the environment."""

from tidegate.pipeline import process

# Here, since a command's very imports start NumPy's threads.
process.limit_threads()
