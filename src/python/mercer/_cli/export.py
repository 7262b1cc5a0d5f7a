"""`mercer export` writes a model as an ONNX file."""

from argparse import Namespace

from mercer._cli.model_input import open_model
from mercer._cli.output import require_writable
from mercer._cli.report import print_report
from mercer._onnx import to_onnx
from mercer._support.files import replacing


def run(options: Namespace) -> None:
    require_writable(options.output, options.model)
    model = open_model(options.model)
    names = options.only and [name.strip() for each in options.only for name in each.split(",")]
    exported = to_onnx(model, outputs=names, level=options.interval)
    from mercer._onnx.export import describe_tensors  # `to_onnx` has checked that onnx is there.

    content = exported.SerializeToString()
    with replacing(options.output) as file:
        file.write(content)
    print_report(
        {
            "inputs": describe_tensors(exported.graph.input),
            "outputs": describe_tensors(exported.graph.output),
            "wrote": f"{options.output}: {len(content) / 1e3:,.0f} kB",
        }
    )
