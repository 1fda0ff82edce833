"""A blend of models for a table, weighted on rows that each was fitted without.

loading.py         brings the rows into memory
training_rows.py   those rows, their folds, and how a fit is judged
objective.py       the losses
added_numbers.py   columns that another model made
linear.py          the linear member; ../trees and ../tabm have the others
members.py         what a fitted member is, and the graph of their sum
ratios.py          more members, for a skewed quantity
weights.py         chooses the weights and the temperature
"""
