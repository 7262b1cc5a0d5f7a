"""GPBoost's entrants in bench.process_race. Each learns on some rows and conditions on all."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import gpboost
import numpy as np

from bench.checkpoint import Checkpoint
from bench.measure import seconds_of
from bench.workloads import Split

# The neighbours of a test row. The default, 40, is far worse, and more cost only prediction time.
NEIGHBOURS = 500


def _learn_then_condition(data: Split, rows: int, approximation: str) -> Checkpoint:
    part, model_of = data.head(rows), partial(gpboost.GPModel, cov_function="gaussian_ard")
    learner = model_of(gp_coords=part.X, gp_approx=approximation)
    seconds = seconds_of(learner.fit, part.y, params={"delta_rel_conv": 1e-3})
    parameters = np.ravel(learner.get_cov_pars(std_err=False))

    def predict(X: Any) -> tuple[Any, Any]:
        model = model_of(gp_coords=data.X, gp_approx="vecchia")
        model.set_prediction_data(num_neighbors_pred=NEIGHBOURS)
        answers = model.predict(y=data.y, cov_pars=parameters, gp_coords_pred=X, predict_var=True)
        return answers["mu"], np.sqrt(answers["var"])

    # Whatever the prediction of one row costs is work on the training rows.
    seconds += seconds_of(predict, data.X_test[:1])
    return Checkpoint(f"learns on {len(part.y):,} rows", seconds, predict)


def vecchia(data: Split, limit: float) -> Iterator[Checkpoint]:
    for rows in (5000, 12_000):  # Learning on all rows takes several times mercer's time.
        yield _learn_then_condition(data, rows, "vecchia")


def exact_then_vecchia(data: Split, limit: float) -> Iterator[Checkpoint]:
    for rows in (1000, 2000):
        yield _learn_then_condition(data, rows, "none")
