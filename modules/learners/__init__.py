"""The learners for tables.

task.py             what they all read
wide_deep.py        the networks `wide_deep`, `linear` and `dnn`
feature_columns.py  the canned Estimator, and the inputs of the user's own model
tabm.py             an ensemble of small networks
blend.py            `trees` and `auto`: members.py, fitted in folds.py and summed by weights.py
candidates.py       which members a blend tries, and their race on a long table
screening.py        which columns are noise, and which are strongest
linear.py           the linear member, fitted by solver.py
kernel.py           the kernel member, on a learnt distance.py
trees.py            the boosters of recipes.py, which read interactions.py; exported by forest.py
text.py             the model of free text, whose scores stacking.py gives to all the others
"""
