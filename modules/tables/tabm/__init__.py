"""Several small networks that train side by side and answer together, after TabM.

network.py   the layers
task.py      how many members there are, what each learns from, and the default settings
folds.py     the same as a member of a blend, with out-of-fold predictions
"""
