"""Spreading work over Beam workers."""
