"""`mercer fit --model auto`, which has no kernel to choose and nothing to tune."""

from argparse import Namespace

from mercer._cli.arguments import KERNEL_FLAGS
from mercer._cli.data import warn_if_given
from mercer._cli.training_set import TrainingSet
from mercer._estimators.tasks import CLASSIFICATION
from mercer._support.progress import has_terminal
from mercer._tables.auto.models import AutoClassifier, AutoRegressor
from mercer._tables.models import TableClassifier, TableModel, TableRegressor
from mercer._tables.names import FileLayout
from mercer._tables.sparse_encoder import SparseEncoder
from mercer._tables.table_encoder import TableEncoder
from mercer.io._reader.errors import FileError

_REFUSED = {
    "learns its own kernels": ("kernel", *KERNEL_FLAGS, "text"),
    "has no parameter to set or tune": ("C", "epsilon", "nu", "alpha", "quantile", "tune"),
    "chooses its solver by the number of rows and by --max-time": ("landmarks", "exact"),
    "estimates its loss without folds": ("cv", "group", "scoring"),
    "predicts each class's true probability": ("class_weight",),
}

# The model holds its rows dense. At this share of non-zeros, that takes 100 times the values.
_LEAST_DENSITY = 0.01


def check_flags(options: Namespace) -> None:
    def given(*names: str) -> list[str]:
        return [f"--{x.replace('_', '-')}" for x in names if getattr(options, x) is not None]

    if options.model != "auto":
        if given("max_time"):
            raise ValueError("--max-time needs --model auto.")
        if given("task") and options.model != "gp":
            raise ValueError("--task needs --model auto or gp.")
        return
    for reason, names in _REFUSED.items():
        if flags := given(*names):
            raise ValueError(
                f"--model auto {reason}. Remove {', '.join(flags)}, or choose another --model."
            )
    warn_if_given(options, ["probability"], "on --model auto, whose classes always have one")


def train_auto(name: str, training: TrainingSet, options: Namespace) -> TableModel:
    outer, encoder = None, training.encoder
    if isinstance(encoder, SparseEncoder):
        outer = SparseEncoder("none", encoder.first_index)
        encoder = _libsvm_encoder(name, training, encoder.first_index, options)
    has_classes = training.task == CLASSIFICATION
    auto = (AutoClassifier if has_classes else AutoRegressor)(
        options.max_time,
        random_state=options.seed or 0,
        n_jobs=options.threads,
        verbose=has_terminal(),
        encoder=encoder,
    )
    model = TableClassifier(outer, auto) if has_classes else TableRegressor(outer, auto, False)
    return model.fit(training.X, training.y)


def _libsvm_encoder(
    name: str, training: TrainingSet, first_index: int, options: Namespace
) -> TableEncoder:
    """Return an encoder that calls each feature by its index in the file."""
    rows, width = training.X.shape
    if (density := training.X.count_nonzero() / (rows * width)) < _LEAST_DENSITY:
        problem = (
            f"only {100 * density:.2g}% of the values of its {width:,} features are not zero, and "
            f"--model auto needs {_LEAST_DENSITY:.0%}. Leave out --model to keep the rows sparse."
        )
        raise FileError(name, problem)
    names = [str(first_index + at) for at in range(width)]
    encoder = TableEncoder(scale=options.scale or "robust")
    return encoder._for_file(FileLayout(names, names, named=False))
