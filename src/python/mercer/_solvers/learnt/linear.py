"""A linear kernel, with the noise that has the least leave-one-out error.

It is hard to beat where the rows say little, as they do of a rare class.
"""

import numpy as np

from mercer._solvers.learnt.family import Learnt
from mercer._solvers.learnt.problem import Problem
from mercer._solvers.regression.leave_one_out import FeatureLeaveOneOut
from mercer.kernels import Linear

# The best noise hardly depends on the number of rows, so it is chosen on a sample.
_MAX_ROWS = 2000
_NOISES = np.geomspace(1e-6, 1e2, 17)


def linear_kernel(problem: Problem) -> Learnt:
    sample = problem.take(slice(_MAX_ROWS))
    X = sample.X.astype(np.float64)
    square = float(np.einsum("ij,ij->", X, X)) / len(X) or 1.0
    ridge = FeatureLeaveOneOut(X, sample.targets(), sample.weights, 1, intercept=True)
    errors = [np.sum(sample.weights * ridge.residuals(each * square).T ** 2) for each in _NOISES]
    best = _NOISES[np.argmin(np.nan_to_num(errors, nan=np.inf))]
    return Learnt(0.5 / square * Linear() + 0.5, 0.5 * float(best))
