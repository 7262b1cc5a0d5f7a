"""The progress bar of `verbose=True`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from tqdm import tqdm

# A function that is called with the share of the work that is done, from 0 to 1.
Progress: TypeAlias = Callable[[float], None]


def ignore_progress(share: float) -> None:
    """Ignore the progress."""


@contextmanager
def progress_bar(label: str, verbose: bool | int) -> Iterator[Progress]:
    if not verbose:
        yield ignore_progress
        return
    with tqdm(total=100, desc=label, bar_format="{l_bar}{bar}| {elapsed}") as bar:

        def show(share: float) -> None:
            bar.update(max(int(100 * share) - bar.n, 0))

        yield show
        show(1)


def part_of(progress: Progress, start: float, end: float) -> Progress:
    """Return the progress of a step that covers this range of the whole."""
    return lambda share: progress(start + share * (end - start))
