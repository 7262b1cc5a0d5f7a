"""`mercer compress` writes a model with fewer centres."""

import time
from argparse import Namespace
from pathlib import Path
from typing import Any

from scipy import sparse
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import get_tags

from mercer._cli.data import describe_data
from mercer._cli.model_input import is_libsvm_model, open_predictor, read_input
from mercer._cli.output import require_writable
from mercer._cli.report import model_report, print_report
from mercer._cli.threads import set_threads
from mercer._compress import compress
from mercer._compress.wrappers import with_width_of
from mercer._model import model_of
from mercer._support.progress import has_terminal
from mercer._tables.models import TableClassifier, TableModel, TableOutlierDetector, TableRegressor
from mercer._tables.sparse_encoder import SparseEncoder
from mercer.io._model_files import save
from mercer.io._reader.errors import FileError


def run(options: Namespace) -> None:
    require_writable(options.output, options.data, options.model)
    model = open_predictor(options, with_probabilities=True)
    try:
        model_of(model)
    except TypeError as error:
        raise FileError(options.model, str(error)) from None
    inputs, start = read_input(model, options), time.perf_counter()
    if is_libsvm_model(options.model):
        if get_tags(model).input_tags.pairwise:
            problem = "a LIBSVM model with a precomputed kernel can only be compressed in Python."
            raise FileError(options.model, problem)
        model = _as_table_model(with_width_of(inputs.X, model), options.first_index or 0)
    smaller = compress(
        model,
        inputs.X,
        n_centres=options.centres,
        tolerance=options.tolerance,
        verbose=has_terminal(),
    )
    seconds = time.perf_counter() - start
    set_threads(smaller, threads=None)
    save(smaller, options.output)
    report = {"read": describe_data(inputs.data), **model_report(smaller)}
    report["time"] = f"{seconds:.2f} s"
    report["wrote"] = options.output
    if (written := Path(options.output)).is_file():
        before = Path(options.model).stat().st_size
        report["wrote"] += f": {written.stat().st_size:,} bytes, from {before:,}"
    print_report(report)


def _as_table_model(svm: Any, first_index: int) -> TableModel:
    """Return a LIBSVM model as `mercer fit` gives one, so that its file says how to read data."""
    table: TableModel
    encoder = SparseEncoder("none", first_index)
    if is_classifier(svm):
        table = TableClassifier(encoder, clone(svm))
        svm.classes_ = table._learn_targets(svm.classes_)
    elif is_regressor(svm):
        table = TableRegressor(encoder, clone(svm), standardize=False)
        table.offset_, table.unit_ = 0.0, 1.0
    else:
        table = TableOutlierDetector(encoder, clone(svm))
    table.encoder_ = clone(encoder).fit(sparse.csr_array((1, svm.n_features_in_)))
    table.estimator_ = svm
    return table
