"""The facts about a model, which `summary()`, a notebook and the command all show.

Most facts come from the attributes that have their usual names, so a new estimator needs no code.
One with more to say extends `_input_facts` or `_fit_facts`.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from mercer._estimators.tasks import CLASSIFICATION, kernel_of, labels_of, task_of
from mercer._support.summary import Summary
from mercer._support.wording import counted, listed, listed_numbers
from mercer.kernels import Kernel

Facts: TypeAlias = dict[str, str]

_PARAMETERS = (
    *("quantile", "C", "nu", "epsilon", "alpha", "class_weight", "probability"),
    *("n_neighbors", "method", "order"),
)
_FIRST = ("task", "target", "classes", "rows")

# An attribute, the name of its fact, and how to write its value.
_ATTRIBUTES: list[tuple[str, str, Callable[[Any], str]]] = [
    ("n_samples_fit_", "rows", "{:,}".format),
    ("weights_", "kernel weights", listed_numbers),
    ("solver_", "solver", str),
    ("support_", "support vectors", lambda support: f"{len(support):,}"),
    ("n_centres_", "centres", "{:,}".format),
    ("error_", "error", "{:.2g} from the original, on held-out rows".format),
    ("components_", "landmarks", lambda landmarks: f"{landmarks.shape[0]:,}"),
    ("_n_features_out", "outputs", "{:,}".format),
    ("explained_variance_ratio_", "explained variance", lambda shares: f"{shares.sum():.1%}"),
    ("inertia_", "inertia", "{:.6g}".format),
    ("log_marginal_likelihood_value_", "log likelihood", "{:.6g}".format),
    ("temperature_", "temperature", "{:.4g}".format),
]

_LONGEST_VALUE = 600
_QUOTED_OR_LONG_FLOAT = re.compile(r"""'[^']*'|"[^"]*"|(\d+\.\d{6,}(?:e[+-]\d+)?)""")
_LONG_LIST = re.compile(r"([(\[](?:[-+.\de]+, ){8})((?:[-+.\de]+, )+[-+.\de]+)")


class Summarised(BaseEstimator):
    """An estimator with `summary()`, which a notebook shows below scikit-learn's diagram."""

    def summary(self) -> Summary:
        """Describe the fitted model: its task, its size, its kernel, and how the fit went.

        Returns
        -------
        str
            A short table, which a notebook shows as HTML. It is for people to read, so its wording
            may change.
        """
        check_is_fitted(self)
        return Summary._of(describe_model(self).items())

    def _input_facts(self) -> Facts:
        """Return the facts about the columns that the fitted model takes."""
        return _features(self)

    def _fit_facts(self, unit: float) -> Facts:
        """Return the facts about the fit. `unit` is what a target of 1 means to the user."""
        facts = _usual_facts(self, unit)
        for attribute, name, write in _ATTRIBUTES:
            if hasattr(self, attribute):
                facts[name] = write(getattr(self, attribute))
        if hasattr(self, "_converged"):
            facts["converged"] = convergence(self._converged, self.n_iter_)
        return facts

    def _summary_html(self) -> str:
        try:
            return self.summary()._repr_html_()
        except AttributeError:  # It is not fitted, or a subclass has a `fit` of its own.
            return ""

    def _repr_html_inner(self) -> str:
        return str(super()._repr_html_inner()) + self._summary_html()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle: dict[str, str] = super()._repr_mimebundle_(**options)
        if "text/html" in bundle:
            bundle["text/html"] += self._summary_html()
        return bundle

    def _get_fitted_attr_html(self, *arguments: Any, **options: Any) -> Any:
        """Show scikit-learn's diagram the stored attributes only.

        It would read every property too, and some take as long as the fit or refuse a large model.
        """
        stored = BaseEstimator()
        vars(stored).update(vars(self))
        return stored._get_fitted_attr_html(*arguments, **options)


def describe_model(model: Any) -> Facts:
    """Return the facts about an estimator, a pipeline, a search or a kernel, fitted or not."""
    if isinstance(model, Kernel):
        return {"kernel": _kernel_text(model)}
    first = model[0] if isinstance(model, Pipeline) else model
    is_ours = isinstance(first, Summarised) and _is_fitted(first)
    facts = (first._input_facts() if is_ours else _features(model)) | fit_facts(model, 1)
    if task := "clustering" if isinstance(model, ClusterMixin) else task_of(model):
        facts["task"] = task
    if task == CLASSIFICATION and hasattr(model, "classes_"):
        facts["classes"] = f"{len(model.classes_):,}: {listed(labels_of(model))}"
    return {name: facts[name] for name in _FIRST if name in facts} | facts


def fit_facts(model: Any, unit: float) -> Facts:
    """Return the facts about the innermost estimator, after those of what wraps it."""
    if isinstance(model, Pipeline):
        steps = ", ".join(type(step).__name__ for _, step in model.steps)
        return {"steps": steps} | fit_facts(model[-1], unit)
    if isinstance(model, FrozenEstimator):
        return fit_facts(model.estimator, unit)
    search = _search_facts(model) if hasattr(model, "best_score_") else {}
    for name in ("best_estimator_", "regressor_"):
        if hasattr(model, name):
            return search | fit_facts(getattr(model, name), unit)
    is_ours = isinstance(model, Summarised) and _is_fitted(model)
    return search | (model._fit_facts(unit) if is_ours else _usual_facts(model, unit))


def convergence(converged: bool, n_iter: Any) -> str:
    steps = counted(int(np.max(n_iter)), "iteration")
    return f"yes, in {steps}" if converged else f"no, it stopped after {steps}"


def _is_fitted(model: Summarised) -> bool:
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def _features(model: Any) -> Facts:
    if hasattr(model, "feature_names_in_"):
        return {"features": f"{model.n_features_in_:,}: {listed([*model.feature_names_in_])}"}
    return {"features": f"{model.n_features_in_:,}"} if hasattr(model, "n_features_in_") else {}


def _search_facts(search: Any) -> Facts:
    scoring = getattr(search, "scoring", None) or getattr(search, "_default_score", "score")
    return {
        "search": type(search).__name__,
        "best parameters": arguments_text(search.best_params_),
        "best score": f"{search.best_score_:.4g} ({getattr(scoring, '__name__', scoring)})",
    }


def _usual_facts(estimator: Any, unit: float) -> Facts:
    """Return the estimator's name with its main parameters, and its kernel."""
    kernel = kernel_of(estimator)
    values = {name: getattr(estimator, name, None) for name in _PARAMETERS}
    # The alpha of a Gaussian process is its noise, and that of kernel PCA serves only its inverse.
    is_penalty = not hasattr(estimator, "noise") and not hasattr(estimator, "transform")
    values["alpha"] = getattr(estimator, "alpha_", values["alpha"]) if is_penalty else None
    if values["epsilon"] is not None:
        values["epsilon"] *= unit
    # Leave out the parameters that the class lacks, or that are switched off.
    shown = {name: x for name, x in values.items() if x is not None and x is not False}
    facts = {"model": f"{type(estimator).__name__}({arguments_text(shown)})"}
    return facts | ({} if kernel is None else {"kernel": _kernel_text(kernel)})


def _kernel_text(kernel: Kernel) -> str:
    values = {name: x for name, x in kernel.get_params(deep=False).items() if x is not None}
    is_simple = all(isinstance(value, int | float) for value in values.values())
    return f"{type(kernel).__name__}({arguments_text(values)})" if is_simple else _brief(kernel)


def arguments_text(values: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name}={x:.6g}" if isinstance(x, float) else f"{name}={_brief(x)}"
        for name, x in values.items()
    )


def _brief(value: Any) -> str:
    """Return the value as text, with six digits in each number and only the start of each list."""
    text = str(value.tolist() if isinstance(value, np.ndarray) else value)
    text = _LONG_LIST.sub(lambda x: f"{x[1]}and {x[2].count(',') + 1:,} more", text)
    text = _QUOTED_OR_LONG_FLOAT.sub(lambda x: f"{float(x[1]):.6g}" if x[1] else x[0], text)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
