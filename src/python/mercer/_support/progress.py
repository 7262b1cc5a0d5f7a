"""The progress bar of `verbose=True`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from tqdm import tqdm

# Takes the share of the work that is done.
Progress: TypeAlias = Callable[[float], None]


def unshown(share: float) -> None:
    """Progress that nobody watches."""


@contextmanager
def progress_bar(label: str, verbose: bool | int) -> Iterator[Progress]:
    if not verbose:
        yield unshown
        return
    with tqdm(total=100, desc=label, bar_format="{l_bar}{bar}| {elapsed}") as bar:

        def show(share: float) -> None:
            bar.update(max(int(100 * share) - bar.n, 0))

        yield show
        show(1)


def part_of(progress: Progress, start: float, end: float) -> Progress:
    return lambda share: progress(start + share * (end - start))
