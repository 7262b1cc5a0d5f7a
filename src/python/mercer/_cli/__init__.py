"""The `mercer` command."""

import errno
import importlib
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

from mercer._cli.arguments import make_parser
from mercer._cli.messages import describe_error, one_line_warnings
from mercer._cli.output import is_standard_output

# A shell reports these exit statuses for a program that SIGINT or SIGPIPE ended.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


def _is_closed_pipe(error: Exception) -> bool:
    if sys.platform == "win32" and isinstance(error, OSError) and error.errno == errno.EINVAL:
        return error.filename is None
    return isinstance(error, BrokenPipeError)


def main(arguments: Sequence[str] | None = None) -> int:
    options = make_parser().parse_args(arguments)
    # A terminal that cannot show a label should not stop the report.
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        command = importlib.import_module(f"mercer._cli.{options.command}")
        # The report must not end up in the output.
        is_taken = is_standard_output(getattr(options, "output", "-"))
        with one_line_warnings(), redirect_stdout(sys.stderr if is_taken else sys.stdout):
            command.run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return _INTERRUPTED
    except Exception as error:
        if _is_closed_pipe(error):
            # Python flushes standard output at exit, which would fail again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return _PIPE_CLOSED
        if sys.flags.dev_mode and not isinstance(error, ValueError | OSError | ImportError):
            raise
        print(f"error: {describe_error(error)}", file=sys.stderr)
        return 1
    return 0
