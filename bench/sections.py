"""Every section of the benchmarks, with its function, its peers and its quick form."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from inspect import signature
from pathlib import Path
from typing import Any

from bench.estimators import Size
from bench.measure import Stopwatch
from bench.sweep import GRID
from bench.table import Table
from bench.workloads import GENERATED, generate_regression


@dataclass(frozen=True)
class Section:
    """A function's defaults are the full sizes and the public data, and `quick` replaces them."""

    path: str  # The module is imported only if the section runs, since it may import a peer.
    quick: dict[str, Any] = field(default_factory=dict)
    peers: tuple[str, ...] = ()  # the names of their packages
    real: dict[str, Any] = field(default_factory=dict)

    def function(self) -> Callable[..., Iterator[Table]]:
        module, name = self.path.split(".")
        function: Callable[..., Iterator[Table]] = getattr(import_module(f"bench.{module}"), name)
        return function

    def run(self, real: bool, **options: Any) -> list[Table]:
        """The function gets the stopwatch and each option only if it has such a parameter."""
        function = self.function()
        options["stopwatch"] = Stopwatch(budget=4 if real else 0.4)
        known = {x: options[x] for x in signature(function).parameters if x in options}
        return list(function(**(self.real if real else self.quick) | known))


def _friedman(count: int, /, **options: Any) -> dict[str, Any]:
    return {"load": partial(generate_regression, count), **options}


_NUMPY, _SKLEARN = ("numpy",), ("scikit-learn",)
_SVMS = "scikit-learn", "scikit-learn-intelex"
_TREES = "catboost", "lightgbm"
_SMALL, _ALL_SMALL = {"name": "small"}, {"workloads": ["small"]}

SECTIONS = {
    "gram": Section("against_numpy.compare_grams", {"rows": 3072, "widths": (16, 128)}, _NUMPY),
    "models": Section(
        "against_numpy.compare_models",
        _friedman(15_000, rows=3000, components=400),
        _NUMPY + _SKLEARN,
    ),
    # SVMs
    "svm": Section("svm.compare_svms", {"workloads": GENERATED}, _SVMS),
    "cache": Section("cache.compare_caching", {"workloads": ["five-classes"]}),
    "sparse": Section("svm.compare_svms", _ALL_SMALL, _SVMS, {"workloads": ["sector"]}),
    "hard": Section("conditions.compare_hard", _ALL_SMALL, _SVMS),
    "resources": Section("conditions.compare_resources", {"workloads": GENERATED}),
    "latency": Section("conditions.compare_latency", peers=_SKLEARN),
    "sweep": Section("sweep.compare_shapes", {"shapes": GRID[:3]}, _SVMS),
    "search": Section("family.compare_searches", _SMALL | {"step": 3}, _SVMS),
    "probability": Section("family.compare_probabilities", _ALL_SMALL, _SKLEARN),
    "nu": Section("family.compare_nu", _ALL_SMALL, _SKLEARN),
    "covtype": Section("narrow.measure_covtype", {"sizes": (5000, 20_000)}, _SVMS[1:]),
    "cube": Section("narrow.measure_cube", {"rows": 30_000}),
    # Ridge
    "ridge": Section("ridge.compare_exact", _friedman(10_000, rows=2000), _SKLEARN),
    "ridge-maps": Section(
        "ridge.compare_searches_and_maps",
        _friedman(10_000, rows=500, count=400),
        (*_SKLEARN, "himalaya"),
    ),
    "tradeoff": Section("ridge.measure_tradeoff", _friedman(3000, most=160)),
    "large": Section("ridge.measure_large_exact", {"rows": 4000}),
    "covtype-ridge": Section("ridge.measure_covtype", {"rows": 10_000}),
    "scaling": Section("ridge.compare_scaling", {"sizes": (10_000, 100_000), "count": 200}, _NUMPY),
    "cluster": Section(
        "cluster.measure_cluster", {"rows": 40_000, "landmarks": 200}, ("distributed",)
    ),
    # Gaussian processes, probabilities and quantiles
    "gp-exact": Section("kernelised.compare_processes", _friedman(1000, rows=200), _SKLEARN),
    "gp": Section("processes.compare_with_ridge", _friedman(1000)),
    "gp-large": Section("processes.measure_large", {"rows": 1000}),
    "gp-race": Section("process_race.race_processes", _friedman(3000), ("gpytorch", "gpboost")),
    "gp-deviations": Section(
        "processes.compare_deviations",
        {"sets": {"generated": partial(generate_regression, 1000)}, "rows": 700, "count": 20},
    ),
    "updates": Section("updates.compare_updates", {"rows": 1000}),
    "gradient": Section("gradient.compare_gradients", {"rows": 1500}),
    "gp-classifier": Section(
        "uncertainty.compare_process_classifiers", _SMALL | {"rows": 400}, _SKLEARN
    ),
    "logistic": Section("uncertainty.compare_logistic", _SMALL),
    "quantile": Section("uncertainty.measure_quantiles", {"name": "regression"}),
    # Tables, molecules, strings and series
    "auto": Section("auto.compare_auto", {"tables": None, "sizes": [300]}, _TREES),
    "auto-unseen": Section(
        "auto.compare_auto",
        {"tables": None, "sizes": [300], "seed": 1},
        _TREES,
        {"tables": Path("unseen-tables"), "sizes": [3000]},
    ),
    "auto-checks": Section("auto.check_auto", {"tables": None, "scale": 0.1}),
    "auto-large": Section("auto.measure_large", {"sizes": (300, 3000)}),
    "tables": Section("tables.compare_tables", {"rows": 50_000}, (*_SKLEARN, "lightgbm")),
    "molecules": Section(
        "molecules.measure_molecules", {"compared": 2000, "screened": 20_000}, ("rdkit", *_NUMPY)
    ),
    "molecules-scores": Section("molecules.compare_scores", peers=("rdkit", *_SKLEARN)),
    "strings": Section("sequences.compare_strings", {"count": 100}, ("strkernels",)),
    "series": Section("sequences.compare_series", {"names": ["walks"]}, ("tslearn",)),
    # Other methods
    "kernelised": Section(
        "kernelised.compare_kernelised",
        _friedman(3000, clustered="small", queried="small"),
        _SKLEARN + _NUMPY,
    ),
    "classifiers": Section("kernelised.compare_classifiers", _SMALL),
    "hypotheses": Section(
        "hypotheses.compare_rejections", {"null_trials": 40, "trials": 20}, ("hyppo",)
    ),
    "hypotheses-cost": Section("hypotheses.compare_cost", {"sizes": (50, 500)}, ("hyppo", *_NUMPY)),
    # Serving
    "compress": Section("compression.measure_compression", _ALL_SMALL),
    "compress-rates": Section("compression.compare_rates", _ALL_SMALL, ("catboost",)),
    "export": Section("export.measure_export", {"rows": 300, "large": 10_000}, ("onnxruntime",)),
    "export-checks": Section("export.check_export", {"step": 60}, ("onnxruntime",)),
    "explain": Section(
        "explain.compare_attributions", {"training": 200, "rows": 20, "shap_rows": 2}, ("shap",)
    ),
    # The whole library
    "startup": Section("startup.measure_startup", peers=_SKLEARN),
    "rates": Section("conditions.compare_rates", {"size": 2048}),
    "sum": Section("family.compare_sum", _SMALL),
    "contention": Section("contention.compare_contention", {"sizes": [100]}),
    "growth": Section("growth.measure_growth", {"usual": Size(110)}),
}
