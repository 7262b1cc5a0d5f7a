"""How a `GPRegressor` learns its kernel and its noise, and then solves for all rows."""

from collections.abc import Callable

import numpy as np
from sklearn.utils import check_random_state, get_tags

from mercer._engine.threads import thread_count
from mercer._estimators.base import RandomStateLike
from mercer._estimators.gp import setup
from mercer._estimators.gp.observed import ObservedProcess, informative
from mercer._estimators.gp.setup import DEFAULT_NOISE, FEW_MONOMIALS, NoiseArguments, TargetSizes
from mercer._estimators.gp.solvers import Plan, Planner
from mercer._estimators.gp.training import Scaling
from mercer._estimators.summary import Facts
from mercer._solvers.gp.batches import BatchLearner
from mercer._solvers.gp.evidence import ExactProcess, SparseProcess
from mercer._solvers.gp.learning import Learner, within_bounds
from mercer._solvers.gp.noise import resolvable_share
from mercer._solvers.gp.posterior import Observations, Process, Solution
from mercer._solvers.gp.starts import RowStatistics, times
from mercer._solvers.gp.vecchia import VecchiaProcess
from mercer._solvers.gp.weight_space import MonomialProcess
from mercer._support.arrays import Indices
from mercer._support.derived import Derived
from mercer._support.memory import memory_budget
from mercer._support.progress import progress_bar
from mercer._support.warnings import warn
from mercer._support.wording import listed_numbers
from mercer.kernels import Kernel
from mercer.kernels._parameters import Bounds
from mercer.kernels._translation import may_have_noise, split_noise

# The share of the targets' size by which the jitter may move the mean without a warning.
_HARMLESS_SHIFT = 1e-2


class LearningProcess(ObservedProcess):
    """The steps of `GPRegressor.fit` that follow the checks of its arguments."""

    normalize_y: bool
    solver: str
    n_inducing: int | None
    random_state: RandomStateLike

    def _fit_facts(self, unit: float) -> Facts:
        deviations = listed_numbers(self.noise_**0.5 * self._scale * unit)
        noise = f"{self.noise_:.4g}, a standard deviation of {deviations} in the target's units"
        facts = super()._fit_facts(unit) | {"noise": noise}
        if self._training is not None:
            return facts | {"rows": f"{len(self._training.weights):,}"}
        if self.solver_ == "inducing":
            facts["inducing rows"] = f"{len(self._rows):,}"
        return facts

    def _learn_and_solve(
        self, data: Observations, scaling: Scaling, noise: NoiseArguments
    ) -> Indices:
        """Set the kernel, the noise and the posterior, and return the rows of its centres."""
        varying = informative(data, scaling.varies)
        plan = self._learnt_plan(varying, noise, data.targets.shape[1])

        def solve(each: Observations) -> Solution:
            solution = self._solution(plan.process_of(each))
            if plan.noise_bounds is None or each.targets.shape != varying.targets.shape:
                return solution
            return self._amplified(solution, plan.noise_bounds, each.targets.size)

        return self._solve(solve, data, scaling)

    def _solve(
        self, solve: Callable[[Observations], Solution], data: Observations, scaling: Scaling
    ) -> Indices:
        """Keep the posterior that `solve` gives, and return the rows that are its centres."""
        varying = informative(data, scaling.varies)
        evidence = None if varying is data else solve(varying).evidence
        solution = solve(data)
        if solution.jitter_shift > _HARMLESS_SHIFT * max(data.targets.max(), -data.targets.min()):
            warn(
                f"A noise of {self.noise_:g} is lost in the rounding of this kernel matrix, so a "
                "larger one was used. Raise noise, or standardise the features."
            )
        self.log_marginal_likelihood_value_ = solution.evidence if evidence is None else evidence
        self._posterior, self._offset, self._scale = solution.posterior, *scaling[:2]
        self._packed, self._mean = Derived(), Derived()
        return solution.rows

    def _solution(self, process: Process) -> Solution:
        with progress_bar(f"{type(self).__name__}, all rows", self.verbose) as progress:
            if isinstance(process, SparseProcess | VecchiaProcess):
                process = process._replace(progress=progress)
            return process.solve(self.kernel_, self.noise_)

    def _amplified(self, solution: Solution, bounds: Bounds, size: int) -> Solution:
        """Multiply the kernel and the noise by the factor that all rows find likeliest.

        That leaves the mean as it is. Batches can miss the factor, and the intervals with it.
        """
        low, high = bounds
        factor = float(np.clip(solution.likeliest_factor * self.noise_, low, high)) / self.noise_
        if (kernel := times(self.kernel_, factor)) is None:
            return solution
        self.kernel_, self.noise_ = kernel, factor * self.noise_
        return solution.amplified(factor, size)

    def _learnt_plan(self, data: Observations, noise: NoiseArguments, outputs: int) -> Plan:
        """Set `kernel_` and `noise_`, and return how to solve."""
        is_stored = get_tags(self).input_tags.pairwise
        rows = RowStatistics.of(data.X, data.weights, is_stored=is_stored)
        sizes = TargetSizes.of(data.targets, data.weights)
        random = check_random_state(self.random_state)
        whole = self._first_kernel(rows, sizes.square, is_centred=self.normalize_y)
        self.kernel_, self.noise_ = split_noise(whole)[0], noise.start(whole)
        limits = thread_count(self.n_jobs), memory_budget(self.max_memory)
        planner, plan = Planner(self.solver, self.n_inducing, outputs, *limits), None
        start = within_bounds(self.kernel_) if self._learns else self.kernel_
        least = noise.bounds(whole, sizes, in_monomials=False)[0]
        if (least if self._learns else self.noise_) > 0 and not self._has_own_noises:
            plan = planner.in_monomials(start, rows, learns=self._learns)
        plan = plan or planner.on_matrix(start, rows, random)
        if self._learns:
            self.kernel_, self.noise_ = self._learn(plan, data, whole, noise, rows, sizes, random)
            low, high = noise.bounds(whole, sizes, in_monomials=False)
            is_free = low < high and noise.alpha is None and not may_have_noise(self.kernel_)
            if plan.learns_on_batches and is_free:
                return plan._replace(noise_bounds=(low, high))
        return plan

    def _learn(
        self,
        plan: Plan,
        data: Observations,
        whole: Kernel,
        arguments: NoiseArguments,
        rows: RowStatistics,
        sizes: TargetSizes,
        random: np.random.RandomState,
    ) -> tuple[Kernel, float]:
        """Return the likeliest kernel and noise. `whole` is the start, with its white noise."""
        kernel, noise = split_noise(whole)[0], arguments.start(whole)
        threads, process = thread_count(self.n_jobs), plan.process_of(data)
        in_monomials = isinstance(process, MonomialProcess)
        low, high = arguments.bounds(whole, sizes, in_monomials=in_monomials)
        is_usual = noise == DEFAULT_NOISE and whole is kernel and self.normalize_y
        noises = sizes.noises(None if is_usual else noise) if low < high else [noise]
        share = resolvable_share(len(data.weights)) if low < high and not in_monomials else 0.0
        is_cheap = isinstance(process, MonomialProcess) and process.size <= FEW_MONOMIALS
        starts = setup.choose_starts(
            kernel, noises, rows, sizes, is_automatic=self._is_automatic, is_cheap=is_cheap
        )
        starts = setup.with_periods(starts, rows, data.targets)
        if isinstance(process, VecchiaProcess):
            process = ExactProcess.of(data, threads)
        if isinstance(process, ExactProcess | SparseProcess):
            process = process._replace(least_share=share)
        learner: Learner | BatchLearner = Learner(process, (low, high))
        if plan.learns_on_batches:
            learner = BatchLearner(
                data.X,
                lambda some: ExactProcess.of(data.take(some), threads)._replace(least_share=share),
                lambda some: TargetSizes.of(data.targets[some], data.weights[some]).pure_noise,
                setup.plain_metric(kernel, rows),
                threads,
                (low, high),
            )
        kernel, noise = self._likeliest(learner, starts, random)
        # Learning cannot tell apart the noises that are too small for every row.
        diagonal = kernel._self_values(data.X, threads)
        least = min(share * float((diagonal * data.weights).min()), high)
        return kernel, max(noise, least)
