"""The formats of a table. Each turns a file's bytes into Arrow columns."""

# Without this, pyarrow 10 runs code that a file holds (CVE-2023-47248). Whatever reads a table
# imports this package first.
import pyarrow_hotfix  # noqa: F401
