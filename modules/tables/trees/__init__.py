"""Boosted trees: the columns that they read, their fitting, and their form as standard ops."""
