"""The progress bar of `verbose=True`.

It is a line of text in a notebook too. A widget needs an extension in the browser, which the kernel
cannot check for, and a saved notebook shows it at 0%.
"""

import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

# A function that is called with the share of the work that is done, from 0 to 1.
Progress: TypeAlias = Callable[[float], None]

# The shares are estimates, so the bar waits at 99% until the work has ended.
_STEPS, _LAST_STEP = 1000, 990
_WIDEST, _ROWS = 70, 24


def ignore_progress(share: float) -> None:
    """Ignore the progress."""


def has_terminal() -> bool:
    """Return whether a bar would go to a terminal, which is when the command shows one."""
    return sys.stderr is not None and sys.stderr.isatty()


@contextmanager
def progress_bar(label: str, verbose: bool | int, *, leave: bool = True) -> Iterator[Progress]:
    """Show a bar while the block runs. Without `leave`, the bar is then erased."""
    if not verbose or sys.stderr is None:  # pythonw has no standard error
        yield ignore_progress
        return
    from tqdm import tqdm

    # With no `miniters`, the clock also ticks while the share stands still. With no `smoothing`,
    # the time left comes from the mean rate, because the solvers' shares rise in bursts.
    layout = "{l_bar}{bar}| {elapsed}, {remaining} left"
    # tqdm would draw nothing on a terminal that gives its size as zero, as a container's may.
    size = {"ncols": min(shutil.get_terminal_size().columns - 1, _WIDEST), "nrows": _ROWS}
    with tqdm(
        total=_STEPS, desc=label, bar_format=layout, leave=leave, miniters=0, smoothing=0, **size
    ) as bar:
        yield lambda share: bar.update(max(int(min(_STEPS * share, _LAST_STEP)) - bar.n, 0))
        bar.update(_STEPS - bar.n)


def part_of(progress: Progress, start: float, end: float) -> Progress:
    """Return the progress of a step that covers this range of the whole."""
    return lambda share: progress(start + share * (end - start))
