"""Measure low-rank ridge on Dask workers: large fits, the speed-up, and the bytes sent."""

# mypy: allow-untyped-calls

from __future__ import annotations

import pickle
import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, get_task_stream, wait
from sklearn.datasets import make_friedman1
from sklearn.frozen import FrozenEstimator

import mercer.dask
from bench.measure import Stopwatch, in_own_process, seconds_of
from bench.ridge import GENERATED_GAMMA, low_rank
from bench.table import Table

FEATURES = 10
ESTIMATED_ROWS, ESTIMATED_WORKERS, ESTIMATED_CHUNK = 10**9, 100, 500_000
ASSUMED_BYTES_PER_SECOND = 125e6  # 1 Gbit/s


class Sizes(NamedTuple):
    small: int
    large: int
    chunk: int
    landmarks: int


def examples(rows: int, block_id: tuple[int, int]) -> Any:
    """Return rows of the scaling benchmark's problem, with the target as the last column."""
    X, y = make_friedman1(rows, noise=1.0, random_state=1 + block_id[0])
    return np.column_stack([(X - 0.5) * np.sqrt(12), y])  # standardised


def lazy_examples(rows: int, chunk: int) -> tuple[Any, Any]:
    """Return X and y as Dask arrays, whose chunks are generated again in each pass."""
    chunks = ((chunk,) * (rows // chunk), (FEATURES + 1,))
    table = da.map_blocks(examples, chunk, chunks=chunks, meta=np.empty((0, 0)))
    return table[:, :FEATURES], table[:, FEATURES]


def new_model(landmarks: int) -> Any:
    return low_rank("Nystroem", landmarks, gamma=GENERATED_GAMMA)


@contextmanager
def workers(count: int) -> Iterator[Client]:
    """Start single-threaded workers of 1 GB each, and let them finish their imports."""
    with (
        LocalCluster(
            n_workers=count,
            threads_per_worker=1,
            memory_limit="1GB",
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        mercer.dask.fit(new_model(10), *lazy_examples(8000, 1000))
        yield client


def peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def measure_size(sizes: Sizes) -> Table:
    table = Table(
        f"{sizes.landmarks} landmarks on 2 workers of 1 GB, rows generated in each pass",
        *("Rows", "Landmarks from:<", "Fit s", "A worker's peak MB:.0f", "Restarts", "RMSE:.4f"),
    )
    held_out = examples(sizes.small // 10, (-1, 0))
    X_test, y_test = held_out[:, :FEATURES], held_out[:, FEATURES]
    with workers(2) as client:
        first = set(client.nthreads())

        def add(rows: int, source: str, model: Any) -> None:
            seconds = seconds_of(mercer.dask.fit, model, *lazy_examples(rows, sizes.chunk))
            error = np.sqrt(np.mean((model.predict(X_test) - y_test) ** 2))
            peak, lost = max(client.run(peak_megabytes).values()), first - set(client.nthreads())
            table.add(rows, source, seconds, peak, len(lost), float(error))

        add(sizes.small, "its own rows", new_model(sizes.landmarks))
        add(sizes.large, "its own rows", model := new_model(sizes.landmarks))
        # With the same landmarks, only the number of rows differs.
        same_map = new_model(sizes.landmarks).set_params(features=FrozenEstimator(model.features_))
        add(sizes.small, "the larger fit", same_map)
    return table


def local_seconds(sizes: Sizes, stopwatch: Stopwatch) -> float:
    X, y = (each.compute(scheduler="sync") for each in lazy_examples(sizes.small, sizes.chunk))
    model = new_model(sizes.landmarks).set_params(n_jobs=2)
    return stopwatch(partial(model.fit, np.ascontiguousarray(X), y))[1].seconds


def measure_speed(sizes: Sizes, stopwatch: Stopwatch) -> Table:
    table = Table(
        f"{sizes.landmarks} landmarks on {sizes.small} rows in memory",
        *("Where:<20", "Fit s", "× one worker"),
    )
    local, seconds = in_own_process(local_seconds, sizes, stopwatch), {}
    for count, name in ((1, "One worker"), (2, "Two workers")):
        with workers(count) as client:
            wait(data := client.persist(list(lazy_examples(sizes.small, sizes.chunk))))
            fit = partial(mercer.dask.fit, new_model(sizes.landmarks), *data)
            seconds[name] = stopwatch(fit)[1].seconds
    for name, taken in (seconds | {"No Dask, two threads": local}).items():
        table.add(name, taken, seconds["One worker"] / taken)
    return table


def bytes_sent(dask_worker: Any) -> int:
    return int(dask_worker.transfer_outgoing_bytes_total)


def measure_traffic(sizes: Sizes, tasks: int = 16) -> Table:
    table = Table(
        f"What {tasks} tasks send, with {sizes.landmarks} landmarks on 2 workers",
        *("Rows a task", "MB of rows", "MB of result", "MB sent for a task", "MB of map, once"),
    )
    with workers(2) as client:
        for chunk in (sizes.chunk // 25, sizes.chunk // 5, sizes.chunk):
            before = sum(client.run(bytes_sent).values())
            with get_task_stream(client) as stream:
                model = new_model(sizes.landmarks)
                mercer.dask.fit(model, *lazy_examples(tasks * chunk, chunk))
            sent = sum(client.run(bytes_sent).values()) - before
            result = max(each["nbytes"] for each in stream.data if "-sums-" in str(each["key"]))
            rows, basis = 8 * chunk * (FEATURES + 1), len(pickle.dumps(model._basis))
            table.add(chunk, rows / 1e6, result / 1e6, sent / tasks / 1e6, basis / 1e6)
    return table


def estimate(size: Table, traffic: Table) -> Table:
    table = Table(
        f"An estimate, not a measurement: {ESTIMATED_ROWS:,} rows on {ESTIMATED_WORKERS} "
        f"single-threaded workers, in chunks of {ESTIMATED_CHUNK:,}, at 1 Gbit/s",
        *("Rows a second for each worker", "Minutes", "GB sent, at most", "Seconds of sending"),
    )
    large = size.rows[1]
    rate, tasks = large["Rows"] / large["Fit s"] / 2, ESTIMATED_ROWS / ESTIMATED_CHUNK
    result, basis = (1e6 * traffic.rows[-1][key] for key in ("MB of result", "MB of map, once"))
    # Each sum in the four-way tree is sent once. On the critical path, each level receives four.
    sent = tasks * 4 / 3 * result + ESTIMATED_WORKERS * basis
    in_turn = sent / ESTIMATED_WORKERS + 4 * np.ceil(np.log(tasks) / np.log(4)) * result
    computing = ESTIMATED_ROWS / ESTIMATED_WORKERS / rate
    sending = float(in_turn / ASSUMED_BYTES_PER_SECOND)
    table.add(rate, (computing + sending) / 60, sent / 1e9, sending)
    return table


def measure_cluster(
    stopwatch: Stopwatch, rows: int = 2_000_000, landmarks: int = 1000
) -> Iterator[Table]:
    sizes = Sizes(rows, 10 * rows, rows // 16, landmarks)
    yield (size := measure_size(sizes))
    yield measure_speed(sizes, stopwatch)
    yield (traffic := measure_traffic(sizes))
    yield estimate(size, traffic)
