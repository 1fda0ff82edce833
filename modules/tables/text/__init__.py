"""How free text reaches a table's model: as the scores of a linear model on its TF-IDF.

Trees and small networks learn little from thousands of rare terms, and much from a few numbers
that sum them up. Those numbers are out of fold, so that a model trusts them no more than it should.

terms.py     words and runs of characters, made in the Transform graph
reading.py   brings rows and their terms into memory
tfidf.py     which terms count, and how much in each text
solver.py    fits a linear model to a sparse matrix
model.py     that model's inputs, its penalties, and its form in the serving graph
folds.py     chooses the penalties, and fits it without some parts of the rows
stacking.py  makes columns of its scores
"""
