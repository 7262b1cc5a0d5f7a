"""The `mercer` command."""

import argparse
from collections.abc import Sequence

from mercer._cli.demo import run_demo
from mercer._info import VERSION


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="mercer", description="Fast kernel methods.")
    parser.add_argument("--version", action="version", version=f"mercer {VERSION}")
    commands = parser.add_subparsers(title="commands", dest="command", required=True)
    demo = commands.add_parser("demo", help="fit each kind of model on handwritten digits")
    demo.set_defaults(run=run_demo)
    parser.parse_args(arguments).run()
    return 0
