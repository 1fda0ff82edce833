"""Launches the steps of the DAG one by one, and keeps the books of the run."""
