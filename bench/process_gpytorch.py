"""GPyTorch's entrants in bench.process_race. They compute in float32, as its tutorials do."""

from __future__ import annotations

import os
import resource
from collections.abc import Iterator
from typing import Any

import gpytorch
import torch
from gpytorch import settings, variational

from bench.checkpoint import Checkpoint
from bench.measure import seconds_of
from bench.workloads import Split

LEARNING_ROWS = 2000
INDUCING_POINTS, BATCH_ROWS = 1000, 1024


class Prior(gpytorch.Module):
    def add_prior(self, features: int) -> None:
        self.kernel = gpytorch.kernels.ScaleKernel(
            gpytorch.kernels.RBFKernel(ard_num_dims=features)
        )
        # The default start, 0.69 for both, is far from the optimum on standardised data.
        self.kernel.base_kernel.lengthscale = (features / 2) ** 0.5
        self.likelihood = gpytorch.likelihoods.GaussianLikelihood()
        self.likelihood.noise = 0.1
        self.mean = gpytorch.means.ConstantMean()

    def forward(self, X: Any) -> Any:
        return gpytorch.distributions.MultivariateNormal(self.mean(X), self.kernel(X))

    def answer(self, X: Any) -> tuple[Any, Any]:
        with torch.no_grad():
            answers = self.eval().likelihood(self(tensor(X)))
            return answers.mean.numpy(), answers.stddev.numpy()


class Exact(Prior, gpytorch.models.ExactGP):
    def __init__(self, data: Split) -> None:
        super().__init__(tensor(data.X), tensor(data.y), gpytorch.likelihoods.GaussianLikelihood())
        self.add_prior(data.X.shape[1])

    def differentiate(self) -> Any:
        self.zero_grad()
        evidence = gpytorch.mlls.ExactMarginalLogLikelihood(self.likelihood, self)
        loss = -evidence(self(*self.train_inputs), self.train_targets)
        loss.backward()
        return loss

    def solve(self, data: Split) -> None:
        """Fill the cache from which the means come."""
        self.set_train_data(tensor(data.X), tensor(data.y), strict=False)
        with settings.skip_posterior_variances(), torch.no_grad():
            self.eval()(tensor(data.X_test[:1]))


class Variational(Prior, gpytorch.models.ApproximateGP):
    def __init__(self, points: Any) -> None:
        values = variational.NaturalVariationalDistribution(len(points))
        super().__init__(variational.VariationalStrategy(self, points, values))
        self.add_prior(points.shape[1])


def tensor(values: Any) -> Any:
    return torch.tensor(values, dtype=torch.float32)


def _warm_up(data: Split) -> None:
    """Keep PyTorch's lazy imports off the clock."""
    Exact(data.head(10)).differentiate()


def exact(data: Split, limit: float) -> Iterator[Checkpoint]:
    """Take one step of Adam on all rows, which shows whether learning on them is within reach."""
    # An allocation must fail before the system runs out of memory.
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 4 // 5
    resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    model = Exact(data)
    try:
        seconds = seconds_of(torch.optim.Adam(model.parameters(), 0.1).step, model.differentiate)
    except RuntimeError as error:
        if "allocate memory" not in str(error):
            raise
        raise MemoryError(f"one step on all rows needs over {memory / 1e9:.0f} GB") from None
    if seconds > limit:
        raise TimeoutError(f"one step on all rows takes {seconds:.0f} s")
    yield Checkpoint("one step", seconds + seconds_of(model.solve, data), model.answer)


def _learn_then_solve(data: Split, sizes: list[int]) -> Iterator[Checkpoint]:
    _warm_up(data)
    model = Exact(data.head(LEARNING_ROWS))
    optimiser = torch.optim.LBFGS(
        model.parameters(), tolerance_change=1e-4, line_search_fn="strong_wolfe"
    )
    with settings.max_cholesky_size(LEARNING_ROWS):  # A line search needs exact values.
        learning = seconds_of(optimiser.step, model.differentiate)
    for rows in sizes:
        seconds = learning + seconds_of(model.solve, data.head(rows))
        yield Checkpoint(f"solves {rows:,} rows", seconds, model.answer)


def cholesky(data: Split, limit: float) -> Iterator[Checkpoint]:
    """Learn on a subset, and solve on more rows. The deviations are exact."""
    rows = len(data.y)
    with settings.max_cholesky_size(rows):
        yield from _learn_then_solve(data, [rows // 6, rows // 3, rows * 5 // 9])


def conjugate_gradients(data: Split, limit: float) -> Iterator[Checkpoint]:
    """Learn on a subset, and solve on all rows. The deviations come from Lanczos steps."""
    rows = len(data.y)
    with settings.max_preconditioner_size(500), settings.fast_pred_var():
        yield from _learn_then_solve(data, [rows])


def stochastic(data: Split, limit: float) -> Iterator[Checkpoint]:
    """Train the variational model on batches, with natural gradients for its distribution."""
    _warm_up(data)
    torch.manual_seed(0)
    X, y = tensor(data.X), tensor(data.y)
    model = Variational(X[:INDUCING_POINTS].clone())
    bound = gpytorch.mlls.VariationalELBO(model.likelihood, model, len(y))
    natural = gpytorch.optim.NGD(model.variational_parameters(), len(y), lr=0.1)
    adam = torch.optim.Adam(model.hyperparameters(), lr=0.05)

    def step() -> None:
        batch = torch.randperm(len(y))[:BATCH_ROWS]
        model.train().zero_grad()
        (-bound(model(X[batch]), y[batch])).backward()
        natural.step()
        adam.step()

    seconds, steps = 0.0, 0
    for share in (1 / 24, 1 / 12, 1 / 6, 1 / 3, 2 / 3, 1):
        while seconds < share * limit:
            seconds += seconds_of(step)
            steps += 1
        yield Checkpoint(f"{steps} steps", seconds, model.answer)
