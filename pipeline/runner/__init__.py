"""Launches the steps of the DAG one by one, and records what they made."""
