"""The memory of the models for raw tables grows with the rows, and not with their square."""

import pytest

from mercer import AutoRegressor
from mercer._solvers.learnt import schedule
from mercer._solvers.learnt.local_ridge import Size
from samples import peak, wave
from saved_models import as_bytes


@pytest.mark.usefixtures("few_steps")
def test_ten_times_the_rows(monkeypatch):
    monkeypatch.setattr(schedule, "sizes", lambda rows: iter([Size(rows, 200, 40)]))

    def sizes(rows):
        (X, y), model = wave(rows), AutoRegressor(random_state=0, n_jobs=1)
        return peak(lambda: model.fit(X, y).predict_interval(X)), len(as_bytes(model))

    (memory, file), (more_memory, larger_file) = sizes(1500), sizes(15_000)
    assert more_memory < 10 * memory
    assert larger_file < 12 * file


@pytest.mark.parametrize("rows", [10_000, 100_000, 1_000_000])
def test_the_work_for_each_row_has_a_limit(rows):
    small, large = (
        schedule.operations(next(schedule.sizes(count)), 20) / count for count in (rows, 10 * rows)
    )
    assert large < 3 * small
