"""Spreading work over threads and Beam workers."""
