"""`mercer info` describes a model file."""

from argparse import Namespace
from pathlib import Path

from mercer._cli.model_input import is_libsvm_model, open_model
from mercer._cli.report import model_report, print_report


def run(options: Namespace) -> None:
    kind = "LIBSVM" if is_libsvm_model(options.model) else "mercer"
    model = open_model(options.model)
    size = Path(options.model).stat().st_size
    print_report({"file": f"{options.model}: {kind} model, {size:,} bytes"} | model_report(model))
