"""Share out the threads and the time, so that a fit ends by its deadline."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import TypeVar

from mercer._solvers.learnt.descent import Pace
from mercer._solvers.learnt.local_ridge import Size
from mercer._support.memory import has_address_space
from mercer._support.progress import Progress

# Up to this many rows, an exact solve costs little more than one with landmarks and blocks.
_EXACT_ROWS = 5000
_BLOCK_ROWS, _LANDMARKS = 3000, 1000
_FEWEST_BLOCK_ROWS = 350

# Computing an entry takes as long as this many of a factorisation's operations, and each column
# adds some. Each row has an overhead too.
_ENTRY_COST, _COLUMN_COST, _ROW_COST = 250, 8, 100_000

# Python waits for ever on a thread that runs out of memory as it starts. This leaves room for a
# thread's stack and for its own heap.
_THREAD_BYTES = 2**27

Result = TypeVar("Result")


class _Cancelled(Exception):
    """The work is no longer wanted."""


def paced(progress: Progress, deadline: float) -> Pace:
    """Return a pace that reports progress, and by which work that starts now ends in time."""
    start = time.monotonic()

    def pace(share: float) -> float:
        now = time.monotonic()
        share = max(share, (now - start) / (deadline - start) if now < deadline else 1)
        progress(min(share, 1))
        return share

    return pace


def side_by_side(
    tasks: Sequence[Callable[[Pace], Result]], deadline: float, progress: Progress, threads: int
) -> list[Result]:
    """Run each task on a thread of its own, since one batch is too small to share."""
    shares, is_cancelled = [0.0] * len(tasks), threading.Event()

    def run(at: int) -> Result:
        def report(share: float) -> None:
            if is_cancelled.is_set():
                raise _Cancelled
            shares[at] = share
            progress(sum(shares) / len(shares))

        result = tasks[at](paced(report, deadline))
        report(1)
        return result

    with ThreadPoolExecutor(threads, "mercer") as pool:
        try:
            results: Iterator[Result] = map(run, range(len(tasks)))
            if (count := min(threads, len(tasks))) > 1 and has_address_space(count * _THREAD_BYTES):
                with suppress(RuntimeError):  # Where no thread can start, this one goes on alone.
                    results = map(_result, [pool.submit(run, at) for at in range(len(tasks))])
            return list(results)
        finally:
            is_cancelled.set()
            pool.shutdown(cancel_futures=True)


def _result(future: Future[Result]) -> Result:
    """Wait in short spells, because Ctrl-C does not interrupt a wait on Windows."""
    while not future.done():
        wait([future], timeout=0.05)
    return future.result()


def operations(size: Size, width: int) -> float:
    """Estimate the floating-point operations of a solve."""
    block, landmarks = size.block, size.landmarks
    entries = (block / 2 + landmarks) * (_ENTRY_COST + _COLUMN_COST * width)
    factors = block**2 / 3 + 2 * landmarks * (block + landmarks) + entries
    inverse = block**2 / 3 + landmarks * (block + landmarks)
    return size.rows * (_ROW_COST + factors + (inverse if size.keeps_factors else factors))


def sizes(rows: int) -> Iterator[Size]:
    """Yield the size of a solve without a deadline, and then ever cheaper ones.

    Rows are given up last, since small blocks on all rows beat large ones on a sample.
    """
    if rows <= _EXACT_ROWS:
        yield Size(rows, rows, 0)
    block_rows, landmarks = _BLOCK_ROWS, _LANDMARKS
    while block_rows >= _FEWEST_BLOCK_ROWS:
        if rows > block_rows:
            yield Size(rows, block_rows, landmarks)
        block_rows, landmarks = round(block_rows / math.sqrt(2)), round(landmarks / math.sqrt(2))
    while (rows := rows // 2) > _FEWEST_BLOCK_ROWS:
        yield Size(rows, _FEWEST_BLOCK_ROWS, landmarks)


def affordable_size(rows: int, width: int, budget: float) -> Size:
    """Return the best size that takes at most this many operations, or else the cheapest."""
    choices = list(sizes(rows))
    return next((each for each in choices if operations(each, width) <= budget), choices[-1])
