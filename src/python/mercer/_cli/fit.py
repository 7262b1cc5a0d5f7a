"""`mercer fit` trains a model on a file, saves it and reports on it."""

import time
from argparse import Namespace
from dataclasses import replace
from typing import Any

from sklearn.base import clone

from mercer._cli.arguments import STRING_KERNELS
from mercer._cli.auto import check_flags, train_auto
from mercer._cli.data import describe_data, read_data
from mercer._cli.model_spec import ModelSpec, make_spec
from mercer._cli.output import require_writable
from mercer._cli.report import model_report, print_report
from mercer._cli.threads import set_threads
from mercer._cli.training_set import TrainingSet, read_training_set
from mercer._cli.tuning import Search, search
from mercer._estimators.tasks import CLASSIFICATION, OUTLIER_DETECTION, REGRESSION
from mercer._support.arrays import Rows
from mercer._support.warnings import warn
from mercer._support.wording import counted
from mercer._tables.models import TableClassifier, TableModel, TableOutlierDetector, TableRegressor
from mercer.io._model_files import save
from mercer.io._reader.errors import FileError

_MODELS = {
    CLASSIFICATION: TableClassifier,
    REGRESSION: TableRegressor,
    OUTLIER_DETECTION: TableOutlierDetector,
}
_OTHER_TASK = {
    CLASSIFICATION: "--model svr is regression",
    REGRESSION: "--model svc is classification",
}
_MOST_EXACT_ROWS, _MOST_QUICKLY_TUNED_ROWS = 100_000, 15_000
# These models take no --landmarks.
_APPROXIMATIONS = {
    "one-class": "Use a sample of them",
    "quantile": "Use a sample of them",
    "gp": "Pass --model logistic --landmarks 2000",
}


def run(options: Namespace) -> None:
    check_flags(options)
    options.kernel = options.kernel or "rbf"
    require_writable(options.output, options.data)
    data = read_data(
        options,
        [options.target] if options.target else [],
        has_strings=options.kernel in STRING_KERNELS,
    )
    training = read_training_set(data, options)

    start = time.perf_counter()
    if options.model == "auto":
        model, found = train_auto(data.name, training, options), None
    else:
        spec = make_spec(options, training.task)
        _check_size(data.name, len(data), spec, options)
        model, found = _train(training, spec, options)
    seconds = time.perf_counter() - start
    set_threads(model, threads=None)
    save(model, options.output)
    set_threads(model, options.threads)  # The importances in the report need predictions.

    report = {"read": describe_data(data)}
    if training.filled:
        report["filled"] = counted(training.filled, "missing value")
    report |= model_report(model)
    if options.model in (None, "ridge", "gp", "auto") and not options.task:
        is_settled = training.task == CLASSIFICATION and model.classes_.dtype.kind in "Ob"
        remedy = "see --task" if options.model in ("gp", "auto") else _OTHER_TASK[training.task]
        report["task"] += ", inferred" + ("" if is_settled else f" ({remedy})")
    if found is not None:
        name = "tuned" if options.tune else "validated"
        report[name] = f"{_score_text(found)} by {found.method}"
    print_report(report | {"time": f"{seconds:.2f} s", "saved": options.output})


def _check_size(name: str, rows: int, spec: ModelSpec, options: Namespace) -> None:
    is_linear_ridge = (spec.model, spec.kernel) == ("ridge", "linear")
    is_gp_regression = (spec.model, spec.task) == ("gp", REGRESSION)
    if spec.landmarks or options.exact or is_linear_ridge or is_gp_regression:
        return
    remedy = _APPROXIMATIONS.get(spec.model, "Pass --landmarks 2000")
    if rows > _MOST_EXACT_ROWS:
        problem = (
            f"its {rows:,} rows are too many for the exact model, whose time grows with their "
            f"square or faster. {remedy} for an approximation, or insist with --exact."
        )
        raise FileError(name, problem)
    if options.tune and rows > _MOST_QUICKLY_TUNED_ROWS:
        problem = f"Tuning the exact model on {rows:,} rows may take long."
        warn(f"{problem} {remedy} for an approximation.")


def _train(
    training: TrainingSet, spec: ModelSpec, options: Namespace
) -> tuple[TableModel, Search | None]:
    model: Any = _MODELS[training.task](training.encoder, None)
    if training.task == REGRESSION:
        model.standardize = options.scale != "none"
    found = None

    def train(X: Rows, y: Any) -> Any:
        nonlocal found, spec
        if "epsilon" in spec.fixed:
            fixed = spec.fixed | {"epsilon": spec.fixed["epsilon"] / model.unit_}
            spec = replace(spec, fixed=fixed)
        if not (options.tune or options.cv):
            return spec.estimator().fit(X, y)
        if options.tune and not (spec.free() or spec.free_for_strings()):
            warn("--tune has nothing to choose: flags fix every parameter.")
        found = search(spec, options, training, X, y, model)
        return found.estimator

    model._fit(training.X, training.y, train)
    model.estimator = clone(model.estimator_)
    return model, found


def _score_text(found: Search) -> str:
    if found.scoring.endswith("accuracy"):
        return f"{found.scoring} {found.score:.2%}"
    return f"{found.scoring} {found.score:.4g}"
