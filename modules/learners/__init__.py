"""The learners for tables.

task.py             what they all read
wide_deep.py        the networks `wide_deep`, `linear` and `dnn`
feature_columns.py  the canned Estimator, and the inputs of the user's own model
tabm.py             an ensemble of small networks
blend.py            `trees` and `auto`, from the members.py that are fitted in folds.py
linear.py           the linear member, fitted by solver.py
trees.py            the boosted members, exported by forest.py
text.py             the model of free text, whose scores stacking.py gives to all the others
"""
