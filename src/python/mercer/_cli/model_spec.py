"""Choose the estimator and its arguments from the flags of `fit`."""

from argparse import Namespace
from dataclasses import dataclass
from typing import Any

from mercer._cli.arguments import KERNEL_FLAGS, KERNELS, STRING_KERNELS
from mercer._cli.data import warn_if_given
from mercer._cli.strings import string_kernel, tunable
from mercer._estimators.features.nystroem import Nystroem
from mercer._estimators.gp.classifier import GPClassifier
from mercer._estimators.gp.regressor import GPRegressor
from mercer._estimators.kernel_ridge.exact import KernelRidge, KernelRidgeClassifier
from mercer._estimators.logistic import KernelLogisticRegression, LowRankLogisticRegression
from mercer._estimators.low_rank.ridge import LowRankRidge
from mercer._estimators.low_rank.svc import LowRankSVC
from mercer._estimators.svm.classifiers import SVC, NuSVC
from mercer._estimators.svm.one_class import OneClassSVM
from mercer._estimators.svm.quantile import KernelQuantileRegressor
from mercer._estimators.svm.regressors import SVR, NuSVR
from mercer._estimators.tasks import CLASSIFICATION, REGRESSION
from mercer._support.progress import has_terminal
from mercer._support.warnings import warn
from mercer._tables.models import SignClassifier
from mercer.kernels import Tanimoto

_PARAMETERS = {
    "svc": ("C",),
    "nu-svc": ("nu",),
    "svr": ("C", "epsilon"),
    "nu-svr": ("C", "nu"),
    "one-class": ("nu",),
    "ridge": ("alpha",),
    "logistic": ("C",),
    "quantile": ("C", "quantile"),
    "gp": (),
}
_SVMS = {"svc": SVC, "nu-svc": NuSVC, "svr": SVR, "nu-svr": NuSVR, "one-class": OneClassSVM}
_LOW_RANK_CLASSIFIERS = {"svc": LowRankSVC, "logistic": LowRankLogisticRegression}
_MODEL_FLAGS = ("C", "epsilon", "nu", "alpha", "quantile")


@dataclass(frozen=True)
class ModelSpec:
    """The model that the flags ask for. Its methods take the values that a search has chosen."""

    model: str
    task: str
    kernel: str
    landmarks: int | None
    fixed: dict[str, Any]  # The parameters that flags have set.
    class_weight: str | None
    probability: bool
    seed: int
    threads: int | None

    def free(self) -> list[str]:
        """Return the parameters that a search on a grid may choose."""
        names = {*_PARAMETERS[self.model], *{"gamma"} & {*KERNELS[self.kernel]}} - {"quantile"}
        return sorted(names - self.fixed.keys())

    def free_for_strings(self) -> list[str]:
        """Return the parameters of a string kernel that a search may choose."""
        return tunable([x for x in STRING_KERNELS.get(self.kernel, ()) if x not in self.fixed])

    def run_arguments(self, *, show_progress: bool) -> dict[str, Any]:
        return {"n_jobs": self.threads, "verbose": show_progress and has_terminal()}

    def classifier_arguments(self) -> dict[str, Any]:
        """Return the arguments of a support vector classifier."""
        names = ("class_weight", "probability")
        return {name: getattr(self, name) for name in names} | {"random_state": self.seed}

    def kernel_arguments(self, **chosen: Any) -> dict[str, Any]:
        values = {"gamma": "scale", **self.fixed, **chosen}
        given = {name: values[name] for name in KERNELS[self.kernel] if name in values}
        if self.kernel not in (*STRING_KERNELS, "tanimoto"):
            return {"kernel": self.kernel, **given}
        kernel = Tanimoto() if self.kernel == "tanimoto" else string_kernel(self.kernel, given)
        return {"kernel": 1.0 * kernel if self.model == "gp" else kernel}  # it learns the factor

    def features(self, **chosen: Any) -> Nystroem:
        return Nystroem(
            n_components=self.landmarks or 0,
            random_state=self.seed,
            n_jobs=self.threads,
            **self.kernel_arguments(**chosen),
        )

    def estimator(self, *, show_progress: bool = True, **chosen: Any) -> Any:
        values = {**self.fixed, **chosen}
        own = {name: values[name] for name in _PARAMETERS[self.model] if name in values}
        own |= self.run_arguments(show_progress=show_progress)
        if self.landmarks and self.model in _LOW_RANK_CLASSIFIERS:
            kind = _LOW_RANK_CLASSIFIERS[self.model]
            return kind(self.features(**chosen), class_weight=self.class_weight, **own)
        if self.landmarks:
            ridge = LowRankRidge(self.features(**chosen), **own)
            return (
                SignClassifier(ridge, self.class_weight) if self.task == CLASSIFICATION else ridge
            )
        own |= self.kernel_arguments(**chosen)
        if self.model == "logistic":
            return KernelLogisticRegression(class_weight=self.class_weight, **own)
        if self.model == "quantile":
            return KernelQuantileRegressor(**own)
        if self.model == "gp" and self.task == CLASSIFICATION:
            return GPClassifier(class_weight=self.class_weight, random_state=self.seed, **own)
        if self.model == "gp":
            return GPRegressor(random_state=self.seed, **own)
        if self.model != "ridge":
            return _SVMS[self.model](
                **own, **self.classifier_arguments() if self.task == CLASSIFICATION else {}
            )
        if self.task == CLASSIFICATION:
            return KernelRidgeClassifier(class_weight=self.class_weight, **own)
        return KernelRidge(fit_intercept=True, **own)


def make_spec(options: Namespace, task: str) -> ModelSpec:
    model = _choose_model(options, task)
    if model == "gp" and options.tune:
        raise ValueError("--model gp learns its kernel's parameters itself. Remove --tune.")
    if model == "gp" and task == REGRESSION:
        warn_if_given(options, ["exact", "probability"], "on regression with --model gp")
    elif model in ("logistic", "gp"):
        where = f"on --model {model}, whose classes always have probabilities"
        warn_if_given(options, ["probability"], where)
    elif options.probability and (options.landmarks or model not in ("svc", "nu-svc")):
        problem = "--probability needs --model svc or nu-svc, without --landmarks."
        raise ValueError(f"{problem} --model logistic always has probabilities.")
    used = {*_PARAMETERS[model], *KERNELS[options.kernel]}
    warn_if_given(options, [x for x in _MODEL_FLAGS if x not in used], f"on --model {model}")
    unused = [name for name in KERNEL_FLAGS if name not in used]
    unused += [] if options.kernel in STRING_KERNELS else ["text"]
    warn_if_given(options, unused, f"on --kernel {options.kernel}")
    if task != CLASSIFICATION:
        warn_if_given(options, ["class_weight"], f"on {task}")
    if not (options.tune or options.cv):
        warn_if_given(options, ["scoring"], "without --tune or --cv")
        warn_if_given(options, ["group"], "without --tune or --cv, but to leave its column out")
        if not (options.landmarks or options.probability or model == "gp"):
            warn_if_given(options, ["seed"], "here, where nothing is random")
    elif task not in (CLASSIFICATION, REGRESSION):
        raise ValueError("--tune and --cv need a score, which one-class does not have. Set --nu.")
    return ModelSpec(
        model=model,
        task=task,
        kernel=options.kernel,
        landmarks=options.landmarks,
        fixed={name: value for name in used if (value := getattr(options, name)) is not None},
        class_weight=options.class_weight,
        probability=bool(options.probability),
        seed=options.seed or 0,
        threads=options.threads,
    )


def _choose_model(options: Namespace, task: str) -> str:
    if not options.landmarks:
        return str(options.model or ("svc" if task == CLASSIFICATION else "svr"))
    if options.exact:
        raise ValueError("--exact and --landmarks exclude each other.")
    if options.model in ("one-class", "quantile", "gp"):
        problem = f"works with svc, logistic and ridge, but not with {options.model}"
        raise ValueError(f"--landmarks {problem}.")
    if options.model == "logistic":
        return "logistic"
    model = "svc" if task == CLASSIFICATION and options.model != "ridge" else "ridge"
    if options.model not in (None, model):
        warn(f"With --landmarks, {model} takes the place of {options.model}.")
    return model
