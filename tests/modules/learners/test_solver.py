import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge

from tidegate.modules.learners.solver import DesignMatrix, LinearProblem
from tidegate.modules.rows import Rows
from tidegate.targets.objectives import CrossEntropy, SquaredError

RANDOM = np.random.default_rng(0)
MATRIX = sparse.random(400, 60, 0.2, "csr", np.float32, RANDOM)
SCORES = MATRIX @ RANDOM.normal(size=(60, 3)) + RANDOM.gumbel(size=(400, 3))
WEIGHTS = RANDOM.uniform(0.5, 1.5, 400).astype(np.float32)
PENALTIES = RANDOM.uniform(0.5, 4, 60)


@pytest.mark.parametrize(
    ("objective", "labels", "peer"),
    [
        (SquaredError(), SCORES[:, 0], Ridge(tol=1e-8, fit_intercept=False)),
        (CrossEntropy(2), SCORES[:, :2].argmax(axis=1), LogisticRegression(fit_intercept=False)),
        (CrossEntropy(3), SCORES.argmax(axis=1), LogisticRegression(fit_intercept=False)),
    ],
)
@pytest.mark.parametrize("dense", [0, 20])
def test_it_finds_scikit_learn_s_weights(objective, labels, peer, dense):
    prior = np.zeros(objective.outputs, np.float32)
    matrix = DesignMatrix(MATRIX[:, :dense].toarray(), MATRIX[:, dense:])
    problem = LinearProblem(matrix, Rows({}, WEIGHTS, labels, WEIGHTS), objective, prior)
    found = problem.solve(PENALTIES, np.zeros((60, objective.outputs), np.float32))
    # A penalty of its own for each input is one for all, on inputs that are scaled.
    scale = PENALTIES**-0.5
    expected = peer.fit(MATRIX.toarray() * scale, labels, WEIGHTS).coef_ * scale
    np.testing.assert_allclose(found.T, np.atleast_2d(expected), atol=0.03)
