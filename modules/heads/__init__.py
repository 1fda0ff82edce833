"""The graph side of each target. A file here has a `Head`, which is made from the task."""
