"""`mercer compress` writes a model with fewer centres."""

import time
from argparse import Namespace
from pathlib import Path

from mercer._cli.data import describe_data
from mercer._cli.model_input import is_libsvm_model, open_predictor, read_input
from mercer._cli.output import require_writable
from mercer._cli.report import describe_model, print_report
from mercer._cli.threads import set_threads
from mercer._compress import compress
from mercer._model import model_of
from mercer.io._model_files import save
from mercer.io._reader.errors import FileError


def run(options: Namespace) -> None:
    require_writable(options.output, options.data, options.model)
    if is_libsvm_model(options.model):
        problem = (
            "a LIBSVM model does not say how many features it has, so it cannot be compressed."
        )
        raise FileError(options.model, f"{problem} Fit the model with mercer fit.")
    model = open_predictor(options)
    try:
        model_of(model)
    except TypeError as error:
        raise FileError(options.model, str(error)) from None
    inputs, start = read_input(model, options), time.perf_counter()
    smaller = compress(model, inputs.X, n_centres=options.centres, tolerance=options.tolerance)
    seconds = time.perf_counter() - start
    set_threads(smaller, threads=None)
    save(smaller, options.output)
    report = {"read": describe_data(inputs.data), **describe_model(smaller)}
    report["time"] = f"{seconds:.2f} s"
    report["wrote"] = options.output
    if (written := Path(options.output)).is_file():
        before = Path(options.model).stat().st_size
        report["wrote"] += f": {written.stat().st_size:,} bytes, from {before:,}"
    print_report(report)
