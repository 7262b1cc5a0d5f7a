"""Measure how long a new Python process takes to import mercer, and to show the command's help."""

from __future__ import annotations

import compileall
import subprocess
import sys
from collections.abc import Iterator
from functools import partial

import mercer
from bench.measure import Stopwatch, in_turns
from bench.table import Table

# Each command's arguments to Python. The first is the peer.
COMMANDS = {
    "import sklearn.svm": ["-c", "import sklearn.svm"],
    "import mercer": ["-c", "import mercer"],
    "from mercer import SVC": ["-c", "from mercer import SVC"],
    "mercer --help": ["-m", "mercer", "--help"],
}


def measure_startup(stopwatch: Stopwatch) -> Iterator[Table]:
    # pip compiles what it installs, but a checkout may have no bytecode.
    compileall.compile_dir(mercer.__path__[0], quiet=1)
    table = Table("The time of a whole process", "Command:<24", "Seconds", "Time ÷ the first")
    run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
    actions = [partial(run, [sys.executable, *arguments]) for arguments in COMMANDS.values()]
    times = in_turns(actions, 8 * stopwatch.budget)
    for command, seconds in zip(COMMANDS, times, strict=True):
        table.add(f"`{command}`", seconds, seconds / times[0])
    yield table
