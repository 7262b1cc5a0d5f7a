"""The command's flags. An absent flag is `None`, so that a needless one can get a warning."""

import argparse
import math
from collections.abc import Callable
from typing import Any, NoReturn

from mercer._support.version import VERSION
from mercer._tables.scale_names import SCALES
from mercer.io._reader.records import QUOTES, SEPARATOR_WORDS

MODELS = (
    *("svc", "nu-svc", "svr", "nu-svr", "one-class"),
    *("ridge", "logistic", "quantile", "gp", "auto"),
)
# The parameters of each kernel.
STRING_KERNELS = {
    "spectrum": ("length", "mismatches", "alphabet", "reverse_complement"),
    "subsequence": ("length", "decay"),
    "weighted-degree": ("degree",),
}
KERNELS = {
    "rbf": ("gamma",),
    "linear": (),
    "poly": ("gamma", "degree", "coef0"),
    "sigmoid": ("gamma", "coef0"),
    "laplacian": ("gamma",),
    "cosine": (),
    "chi2": ("gamma",),
    "tanimoto": (),
    **STRING_KERNELS,
}
KERNEL_FLAGS = tuple(dict.fromkeys(name for names in KERNELS.values() for name in names))


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}. See {self.prog} --help.\n")


def _checked(kind: type, wanted: str, is_valid: Callable[[Any], bool]) -> Callable[[str], Any]:
    def convert(text: str) -> Any:
        try:
            if is_valid(value := kind(text)):
                return value
        except (ValueError, LookupError):
            pass
        raise argparse.ArgumentTypeError(f"expected {wanted}, not {text!r}")

    return convert


def _whole(least: int) -> Callable[[str], int]:
    return _checked(int, f"a whole number from {least}", lambda value: least <= value < 2**32)


_POSITIVE = _checked(float, "a number above 0", lambda value: 0 < value < math.inf)
_NON_NEGATIVE = _checked(float, "a number from 0", lambda value: 0 <= value < math.inf)
_REAL = _checked(float, "a number", math.isfinite)
_SHARE = _checked(float, "a number above 0, up to 1", lambda value: 0 < value <= 1)
_LEVEL = _checked(float, "a number between 0 and 1", lambda value: 0 < value < 1)
_ENCODING = _checked(str, "an encoding, such as cp1251", lambda name: bool("a".encode(name)))
_CHARACTER = _checked(str, "one character, tab or space", lambda text: len(text.encode()) == 1)

_SWITCH: dict[str, Any] = {"action": "store_true", "default": None}
_COLUMNS: dict[str, Any] = {"action": "append", "metavar": "COLUMNS"}


def _gamma(text: str) -> float | str:
    return text if text in ("scale", "median", "auto") else float(_POSITIVE(text))


def _quantiles(text: str) -> float | list[float]:
    quantiles = sorted({float(_LEVEL(each)) for each in text.split(",")})
    return quantiles if len(quantiles) > 1 else quantiles[0]


def _separator(text: str) -> str:
    return SEPARATOR_WORDS.get(text) or str(_CHARACTER(text))


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="mercer", description="Fast kernel methods.")
    parser.add_argument("--version", action="version", version=f"mercer {VERSION}")
    commands = parser.add_subparsers(title="commands", dest="command", required=True)

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        description = f"{purpose[0].upper()}{purpose[1:]}."
        return commands.add_parser(name, help=purpose, description=description, allow_abbrev=False)

    _add_fit(command("fit", "train a model on a table or a LIBSVM file"))
    _add_predict(command("predict", "write a model's prediction for each row"))
    _add_score(command("score", "compare a model's predictions with a file's targets"))
    _add_explain(command("explain", "split each row's prediction over its columns"))
    _add_export(command("export", "write a model as an ONNX file, which runs without Python"))
    _add_compress(command("compress", "write a smaller model that predicts nearly the same"))
    _add_model(command("info", "describe a model"))
    command("demo", "fit a raw table, and compare with boosted trees")
    return parser


def _add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="from fit, mercer.save or svm-train")


def _add_data(parser: argparse.ArgumentParser, metavar: str) -> None:
    formats = "CSV, TSV, ARFF, Parquet, Excel or LIBSVM, also compressed; - is standard input"
    parser.add_argument("data", metavar=metavar, help=formats)
    parser.add_argument("--threads", type=_whole(1), metavar="N", help="default: every core")
    add = parser.add_argument_group("reading", "All of these are detected by default.").add_argument
    add("--format", choices=("csv", "libsvm"), help="csv is a table with any separator")
    add("--encoding", type=_ENCODING, help="if it is neither Unicode nor Windows-1252")
    add("--separator", type=_separator, metavar="CHARACTER", help="or tab, or space")
    add("--quote", choices=QUOTES, help="the quotes around cells")
    add("--decimal", choices=(".", ","), metavar="MARK", help="a point or a comma")
    add("--dayfirst", type=str.lower, choices=("true", "false"), help="true: 01/02 is 1 February")
    add("--header", type=_whole(1), metavar="LINE", help="the line with the columns' names")
    add("--no-header", dest="header", action="store_const", const=0, help="columns are 1, 2, ...")
    add("--footer", type=_whole(0), metavar="N", help="leave out the last N lines, such as totals")
    add("--sheet", metavar="NAME", help="of a workbook; or its number from 1")
    add("--first-index", type=int, choices=(0, 1), help="of a LIBSVM file's features")


def _add_fit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", required=True, metavar="MODEL", help="the file to write")
    listing = "By name or by number from 1, with commas between several."
    add = parser.add_argument_group("columns", listing).add_argument
    add("--target", metavar="COLUMN", help="what to predict; default: the last")
    add("--ignore", **_COLUMNS, help="leave these out")
    add("--categorical", **_COLUMNS, help="these hold categories, whatever they look like")
    add("--numeric", **_COLUMNS, help="these hold numbers, even if they look like row numbers")
    add("--missing", choices=("fill", "error"), help="default: fill each gap, and mark it")
    add("--scale", choices=SCALES, help="default: what suits the kernel and the file")

    add = parser.add_argument_group("model").add_argument
    add("--model", choices=MODELS, help="default: svc for classes, svr for numbers")
    add("--max-time", type=_POSITIVE, metavar="SECONDS", help="of auto; less gives a coarser model")
    add(
        "--task", choices=("classification", "regression"), help="of auto and gp; default: inferred"
    )
    add("--landmarks", type=_whole(1), metavar="M", help="approximate the kernel with M rows")
    add("--exact", **_SWITCH, help="fit the exact model, however many rows there are")
    add("--kernel", choices=KERNELS, help="default: rbf")
    add("--C", type=_POSITIVE, help="the cost of an error; default: 1")
    add("--gamma", type=_gamma, help="a number, scale (the default), median or auto")
    add("--degree", type=_whole(1), help="of poly (3) and weighted-degree (8)")
    add("--coef0", type=_REAL, help="of poly and sigmoid")
    add("--epsilon", type=_NON_NEGATIVE, help="the error that svr ignores, in the target's units")
    add("--nu", type=_SHARE, help="of nu-svc, nu-svr and one-class; default: 0.5")
    add("--alpha", type=_POSITIVE, help="the penalty of ridge; default: 1")
    add("--quantile", type=_quantiles, help="of quantile, such as 0.05,0.5,0.95; default: 0.5")
    add("--class-weight", choices=("balanced",), help="give each class the same total weight")
    add("--probability", **_SWITCH, help="fit what predict --proba needs")

    about = f"For --kernel {', '.join(STRING_KERNELS)}, which read one column."
    add = parser.add_argument_group("strings", about).add_argument
    add("--text", metavar="COLUMN", help="default: the only column of text")
    add("--length", type=_whole(1), help="of the substrings or subsequences; default: 3")
    add("--decay", type=_SHARE, help="of subsequence, for each gap; default: 0.5")
    add("--mismatches", type=_whole(0), metavar="M", help="of spectrum; it needs --alphabet")
    add("--alphabet", metavar="SYMBOLS", help="of spectrum, such as ACGT")
    add("--reverse-complement", **_SWITCH, help="of spectrum: count both strands of DNA")

    add = parser.add_argument_group("cross-validation").add_argument
    add("--tune", **_SWITCH, help="search for the parameters that no flag fixes")
    add("--cv", type=_whole(2), metavar="K", help="folds (5); without --tune, only report a score")
    add("--group", metavar="COLUMN", help="keep the rows that share its value in one fold")
    add("--scoring", metavar="NAME", help="one of scikit-learn's; default: what suits the model")
    add("--seed", type=_whole(0), help="of the folds, the landmarks, gp and auto; default: 0")
    _add_data(parser, "TRAIN")


def _add_table_output(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "-o",
        "--output",
        default="-",
        metavar="FILE",
        help=".csv, .tsv, .parquet or .xlsx; default: standard output",
    )
    add("--keep", **_COLUMNS, help="copy these from the data")
    add(
        "--escape",
        choices=("formulas", "all", "none"),
        help="which text of a CSV file to protect from a spreadsheet; default: formulas",
    )


def _add_predict(parser: argparse.ArgumentParser) -> None:
    _add_model(parser)
    _add_table_output(parser)
    add = parser.add_argument
    add("--proba", **_SWITCH, help="add the probability of each class")
    add("--interval", type=_LEVEL, metavar="LEVEL", help="add a prediction interval, such as 0.9")
    _add_data(parser, "DATA")


def _add_explain(parser: argparse.ArgumentParser) -> None:
    _add_model(parser)
    _add_table_output(parser)
    add = parser.add_argument
    add("--proba", **_SWITCH, help="explain the probabilities, and not the decision values")
    add("--gradients", **_SWITCH, help="write the derivatives, and not the parts")
    add("--background", metavar="FILE", help="the rows to compare with; default: those of DATA")
    add("--background-rows", type=_whole(1), metavar="N", help="how many to draw; default: 100")
    add("--permutations", type=_whole(1), metavar="N", help="if they are sampled; default: 256")
    add("--seed", type=_whole(0), help="of the background and the permutations; default: 0")
    _add_data(parser, "DATA")


def _add_compress(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="from fit or mercer.save")
    add = parser.add_argument
    add("-o", "--output", required=True, metavar="SMALLER", help="the file to write")
    add("--centres", "--centers", type=_whole(1), metavar="N", help="with --tolerance, the most")
    add("--tolerance", type=_LEVEL, help="the largest error; default: 0.02 or 0.05")
    _add_data(parser, "DATA")


def _add_score(parser: argparse.ArgumentParser) -> None:
    _add_model(parser)
    parser.add_argument("--target", metavar="COLUMN", help="default: the training file's")
    more = "also report these scorers of scikit-learn, with commas between several"
    parser.add_argument("--scoring", action="append", metavar="NAMES", help=more)
    parser.add_argument("--json", **_SWITCH, help="print one JSON object")
    _add_data(parser, "DATA")


def _add_export(parser: argparse.ArgumentParser) -> None:
    _add_model(parser)
    add = parser.add_argument
    add("-o", "--output", required=True, metavar="FILE", help="the file to write")
    add(
        "--only", action="append", metavar="OUTPUTS", help="such as label; default: all that it has"
    )
    add("--interval", type=_LEVEL, metavar="LEVEL", help="of the prediction interval; default: 0.9")
