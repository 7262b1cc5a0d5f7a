"""The progress bar of `verbose=True`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from tqdm import tqdm

# A function that is called with the share of the work that is done, from 0 to 1.
Progress: TypeAlias = Callable[[float], None]


_STEPS = 1000


def ignore_progress(share: float) -> None:
    """Ignore the progress."""


@contextmanager
def progress_bar(label: str, verbose: bool | int) -> Iterator[Progress]:
    if not verbose:
        yield ignore_progress
        return
    # With no `miniters`, the clock also ticks while the share stands still. With no `smoothing`,
    # the time left comes from the mean rate, because the solvers' shares rise in bursts.
    layout = "{l_bar}{bar}| {elapsed}, {remaining} left"
    with tqdm(total=_STEPS, desc=label, bar_format=layout, miniters=0, smoothing=0) as bar:

        def show(share: float) -> None:
            bar.update(max(int(_STEPS * share) - bar.n, 0))

        yield show
        show(1)


def part_of(progress: Progress, start: float, end: float) -> Progress:
    """Return the progress of a step that covers this range of the whole."""
    return lambda share: progress(start + share * (end - start))
