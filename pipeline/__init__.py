"""The DAG, and how it is run and shown."""
