"""`mercer info`."""

from argparse import Namespace
from pathlib import Path

from mercer._cli.applying import is_libsvm_model, open_model
from mercer._cli.report import describe_model, print_report


def run(options: Namespace) -> None:
    model = open_model(options.model)
    kind = "LIBSVM" if is_libsvm_model(options.model) else "mercer"
    size = Path(options.model).stat().st_size
    print_report({"file": f"{options.model}: {kind} model, {size:,} bytes"} | describe_model(model))
