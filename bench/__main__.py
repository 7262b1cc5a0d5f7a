"""Measures mercer beside its peers, each case in its own process, and writes the tables as JSON."""

from __future__ import annotations

import argparse
import json
import os
import platform
from collections.abc import Iterator
from importlib.metadata import distributions
from pathlib import Path

import mercer
from bench import (
    auto,
    conditions,
    family,
    hypotheses,
    narrow,
    processes,
    ridge,
    sweep,
    uncertainty,
    workloads,
)
from bench.against_numpy import compare, gram_cases, model_cases
from bench.cache import compare_caching
from bench.compression import measure_compression
from bench.contention import compare_contention
from bench.estimators import Size
from bench.gradient import compare_gradients
from bench.growth import measure_growth
from bench.kernelised import compare_kernelised
from bench.measure import Stopwatch
from bench.process_race import race_processes
from bench.svm import compare_svms
from bench.table import Table
from bench.updates import compare_updates

SECTIONS = (
    "gram",
    "models",
    "svm",
    "cache",
    "search",
    "probability",
    "logistic",
    "quantile",
    "gp",
    "gp-deviations",
    "gp-large",
    "gp-classifier",
    "gp-race",
    "nu",
    "sum",
    "ridge",
    "large",
    "scaling",
    "kernelised",
    "hard",
    "covtype",
    "covtype-ridge",
    "cube",
    "resources",
    "latency",
    "rates",
    "sweep",
    "contention",
    "growth",
    "gradient",
    "updates",
    "molecules",
    "sequences",
    "tables",
    "auto",
    "auto-checks",
    "auto-large",
    "cluster",
    "hypotheses",
    "hypotheses-cost",
    "explain",
    "export",
    "export-checks",
    "compress",
    "compress-rates",
)
PEERS = (
    "numpy",
    "scipy",
    "scikit-learn",
    "scikit-learn-intelex",
    "himalaya",
    "catboost",
    "lightgbm",
    "distributed",
    "torch",
    "gpytorch",
    "gpboost",
    "hyppo",
    "shap",
    "rdkit",
    "onnxruntime",
    "tslearn",
    "strkernels",
)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument(
        "--real",
        action="store_true",
        help="full sizes, and the public data sets in the folder $MERCER_DATA",
    )
    parser.add_argument(
        "--only", nargs="+", choices=SECTIONS, help="by default the first four; with --real, all"
    )
    parser.add_argument(
        "--workloads",
        nargs="+",
        choices=workloads.SVM_WORKLOADS,
        help="for the svm, resources and compress sections, instead of their usual ones",
    )
    parser.add_argument("--json", type=Path, default=Path("bench-results.json"))
    add = parser.add_argument_group("the auto sections").add_argument
    add("--rows", nargs="+", type=int, help="training rows, for auto and auto-large")
    add("--seed", type=int, default=0, help="of the shuffle, and of generated tables")
    add(
        "--tables",
        type=Path,
        default=workloads.data_folder() / "tables" if os.environ.get("MERCER_DATA") else None,
        help="a folder with index.csv; by default $MERCER_DATA/tables, or else generated tables",
    )
    options = parser.parse_args()
    options.only = options.only or (SECTIONS if options.real else SECTIONS[:4])
    reads_files = options.real and not set(options.only) <= {
        "gram",
        "latency",
        "rates",
        "sweep",
        "contention",
        "growth",
        "gradient",
        "updates",
        "tables",
        "auto",
        "auto-checks",
        "auto-large",
        "large",
        "gp-large",
        "cube",
        "scaling",
        "cluster",
        "hypotheses",
        "hypotheses-cost",
        "explain",
        "export",
        "export-checks",
    }
    reads_files |= bool({"covtype", "covtype-ridge"} & set(options.only))
    reads_files |= not set(options.workloads or ()) <= set(workloads.GENERATED | workloads.SMALL)
    if reads_files and not os.environ.get("MERCER_DATA"):
        parser.error("set MERCER_DATA to the folder of data sets (see docs/performance.md)")
    return options


def run_section(section: str, options: argparse.Namespace) -> Iterator[Table]:
    real = options.real
    stopwatch = Stopwatch(budget=4 if real else 0.4)
    if section == "gram":
        cases = gram_cases(7680, (16, 128, 784)) if real else gram_cases(3072, (16, 128))
        return compare("The RBF Gram matrix", cases, stopwatch)
    if section == "models":
        data = workloads.read_kin40k() if real else workloads.generate_regression(15_000)
        cases = model_cases(data, 8000, 1000) if real else model_cases(data, 3000, 400)
        return compare("Models", cases, stopwatch)
    if section == "svm":
        usual = workloads.SUITE if real else workloads.GENERATED
        return compare_svms(options.workloads or usual, stopwatch)
    if section == "compress":
        usual = workloads.SUITE if real else workloads.SMALL
        return measure_compression(options.workloads or usual, stopwatch, races=False)
    if section == "compress-rates":
        raced = ("ijcnn1", "magic", "w7a") if real else workloads.SMALL
        return measure_compression(options.workloads or raced, stopwatch, races=True)
    if section == "hard":
        return conditions.compare_hard(("a9a-hard", "fashion") if real else ("small",), stopwatch)
    if section == "covtype":
        sizes = (100_000, workloads.COVTYPE_ROWS) if real else (10_000, 30_000)
        return narrow.measure_covtype(sizes, stopwatch)
    if section == "covtype-ridge":
        return ridge.measure_covtype(workloads.COVTYPE_ROWS if real else 30_000, stopwatch)
    if section == "cube":
        return narrow.measure_cube(1_000_000 if real else 100_000, (1000, 10_000), stopwatch)
    if section == "resources":
        every = [*workloads.SUITE, "a9a-hard", "fashion"] if real else [*workloads.GENERATED]
        return conditions.compare_resources(options.workloads or every, stopwatch)
    if section == "latency":
        shapes = (200, 20), (2000, 20), (2000, 128), (2000, 784)
        return conditions.compare_latency(shapes, 500 if real else 50)
    if section == "rates":
        return conditions.compare_rates(7680 if real else 2048, (128, 256, 784), stopwatch)
    if section == "sweep":
        return sweep.compare_shapes(sweep.GRID if real else sweep.GRID[:3], Stopwatch(budget=0.4))
    if section == "contention":
        return compare_contention((100, 500, 2000) if real else (100,), 3 * stopwatch.budget)
    if section == "growth":
        return measure_growth(Size(300, 5, 5, 2000) if real else Size(110), Stopwatch(budget=0.2))
    if section == "gradient":
        return compare_gradients(4000 if real else 1500, (10, 200), stopwatch)
    if section == "updates":
        return compare_updates(3000 if real else 1000, stopwatch)
    if section == "cache":
        return compare_caching(("fashion20k", "a9a-hard") if real else ("five-classes",), stopwatch)
    if section == "ridge":
        data = workloads.read_kin40k() if real else workloads.generate_regression(10_000)
        return ridge.compare_ridge(data, 1 if real else 0.1, 5 if real else 1, stopwatch)
    if section == "kernelised":
        data = workloads.read_kin40k() if real else workloads.generate_regression(3000)
        sets = ("letter", "ijcnn1", "magic") if real else ("small",) * 3
        letters, queries, classes = (workloads.SVM_WORKLOADS[name].load() for name in sets)
        return compare_kernelised(data, letters, queries, classes, 1 if real else 0.1, stopwatch)
    if section == "large":
        return ridge.measure_large_exact(100_000 if real else 4000, stopwatch)
    if section == "scaling":
        sizes, landmarks = ((200_000, 2_000_000), 1000) if real else ((10_000, 100_000), 200)
        return ridge.compare_scaling(sizes, landmarks, stopwatch)
    if section == "tables":
        from bench import tables  # only this section needs LightGBM

        return tables.compare_tables(1_000_000 if real else 50_000, stopwatch)
    if section == "molecules":
        from bench import molecules  # only this section needs RDKit

        return molecules.measure_molecules(stopwatch, real=real)
    if section == "sequences":
        from bench import sequences  # only this section needs tslearn and strkernels

        return sequences.compare_sequences(stopwatch, real=real)
    if section == "auto":
        rows = options.rows or ((3000, 30_000) if real else (3000,))
        return auto.compare_auto(options.tables, rows, options.seed)
    if section == "auto-checks":
        return auto.check_auto(options.tables, 1 if real else 0.1, options.seed)
    if section == "auto-large":
        rows = options.rows or ((100_000, 1_000_000) if real else (1000, 10_000))
        return auto.measure_large(rows, options.seed)
    if section == "cluster":
        from bench import cluster  # only this section needs Dask

        return cluster.measure_cluster(cluster.FULL if real else cluster.QUICK, stopwatch)
    if section == "explain":
        from bench import explain  # only this section needs SHAP

        return explain.compare_attributions(*(2000, 100, 5) if real else (200, 20, 2), stopwatch)
    if section in ("export", "export-checks"):
        from bench import export  # only these sections need ONNX Runtime

        if section == "export":
            sizes = (10_000, 1_000_000) if real else (300, 10_000)
            return export.measure_export(*sizes, Stopwatch(stopwatch.budget / 4))
        return export.check_export(1 if real else 60)
    if section == "hypotheses":
        return hypotheses.compare_rejections(*(1000, 400) if real else (100, 40))
    if section == "hypotheses-cost":
        return hypotheses.compare_cost((250, 2500, 20_000) if real else (100, 1000), stopwatch)
    if section == "probability":
        names = ("magic", "ijcnn1", "shuttle", "letter") if real else ("small",)
        return family.compare_probabilities(names, stopwatch)
    if section == "logistic":
        return uncertainty.compare_logistic("magic" if real else "small", stopwatch)
    if section == "gp":
        data = workloads.read_kin40k() if real else workloads.generate_regression(1000)
        return processes.compare_with_ridge(data)
    if section == "gp-deviations":
        if real:
            return processes.compare_deviations(processes.REAL_SETS, 10_000, 500)
        return processes.compare_deviations(processes.GENERATED_SETS, 700, 20)
    if section == "gp-large":
        return processes.measure_large(1_000_000 if real else 1000)
    if section == "gp-classifier":
        name, rows = ("magic", 2000) if real else ("small", 400)
        return uncertainty.compare_process_classifiers(name, rows, stopwatch)
    if section == "gp-race":
        data = workloads.read_kin40k() if real else workloads.generate_regression(3000)
        return race_processes(data)
    if section == "quantile":
        return uncertainty.measure_quantiles("california" if real else "regression", stopwatch)
    if section == "nu":
        return family.compare_nu(("a9a", "magic") if real else ("small",), stopwatch)
    data = workloads.SVM_WORKLOADS["magic" if real else "small"].load()
    if section == "search":
        return family.compare_searches(data.head(5000), 1 if real else 3, stopwatch)
    return family.compare_sum(data, stopwatch)


def main() -> None:
    options = parse_arguments()
    setup = {
        "mercer": mercer.build_info(),
        "machine": platform.platform(),
        "peers": {each.name: each.version for each in distributions() if each.name in PEERS},
    }
    for key, value in setup.items():
        print(f"{key}: {value}")
    tables: dict[str, object] = {}
    for section in options.only:
        tables |= {table.title: table.rows for table in run_section(section, options)}
        options.json.write_text(json.dumps(setup | {"tables": tables}, indent=1) + "\n")
    print(f"\nWrote {options.json}")


if __name__ == "__main__":
    main()
