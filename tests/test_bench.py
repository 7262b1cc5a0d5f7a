"""The benchmarks run, and their entrants compute the same thing. Nothing here is timed."""

import json

import numpy as np
import pandas as pd
import pytest

from bench import (
    against_numpy,
    auto,
    export,
    family,
    hypotheses,
    molecules,
    narrow,
    process_race,
    processes,
    ridge,
    sweep,
    tables,
    uncertainty,
    workloads,
)
from bench.cache import run_case
from bench.checkpoint import Checkpoint
from bench.measure import Stopwatch
from bench.svm import compare_svms
from bench.updates import compare_updates
from mercer import SVC, AutoRegressor, TableEncoder
from oracles import assert_close

pytestmark = pytest.mark.posix("the benchmarks fork and set timers")

CASES = [
    *against_numpy.gram_cases(100, [16]),
    *against_numpy.model_cases(workloads.generate_regression(500), 200, 40),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_baselines_agree_with_mercer(case):
    ours, *others = case.prepare().items()
    for name, run in others:
        if name not in against_numpy.NOT_COMPARABLE:
            assert_close(run(), ours[1](), 1e-5)


def test_the_svm_table_has_each_entrant_at_equal_quality():
    details, summary = compare_svms(["regression"], Stopwatch(budget=0))
    scores = [row["test score"] for row in details.rows]
    assert len(scores) >= 3
    assert max(scores) - min(scores) < 0.001
    assert [row["workload"] for row in summary.rows] == ["regression", "geometric mean"]


def test_a_race_is_between_fits_of_equal_quality():
    shapes = [sweep.Shape(rows=200), sweep.Shape("linear", 200, 300, density=0.1, classes=0)]
    table, closest = sweep.compare_shapes(shapes, Stopwatch(budget=0))
    assert len(table.rows) == len(closest.rows) == 2
    for row in table.rows:
        assert row["score"] == pytest.approx(row["its score"], abs=0.005)


def test_the_familys_entrants_agree():
    stopwatch = Stopwatch(budget=0)
    [table] = family.compare_nu(["small"], stopwatch)
    assert max(row["difference"] for row in table.rows) < 0.01
    [table] = family.compare_probabilities(["small"], stopwatch)
    assert table.rows[0]["log loss"] == pytest.approx(table.rows[0]["sklearn log loss"], rel=0.02)


def test_the_tanimoto_matrix_is_rdkits():
    table = molecules.compare_matrices(100, Stopwatch(budget=0))
    assert {row["difference"] for row in table.rows} == {0}


@pytest.mark.parametrize("peer", ["MMD, NumPy loop", "MMD, NumPy product"])
def test_the_two_sample_entrants_agree(peer):
    X, Y = np.random.default_rng(0).normal(size=(2, 60, hypotheses.FEATURES))
    statistic, pvalue = hypotheses.ENTRANTS[peer](X, Y[:50])
    ours = hypotheses.ENTRANTS["MMD, one width"](X, Y[:50], random_state=0)
    assert ours.statistic == pytest.approx(statistic, rel=1e-9)
    assert ours.pvalue == pytest.approx(pvalue, abs=0.07)


def test_an_update_gives_the_refitted_model():
    [table] = compare_updates(100, Stopwatch(budget=0))
    assert max(row["difference"] for row in table.rows) < 1e-9


def test_the_uncertain_models_are_honest():
    [table] = uncertainty.compare_logistic("small", Stopwatch(budget=0))
    exact, low_rank, machine = (row["log loss"] for row in table.rows[-3:])
    assert [low_rank, machine] == pytest.approx([exact, exact], abs=0.08)
    [table] = uncertainty.measure_quantiles("regression", Stopwatch(budget=0))
    for each in uncertainty.QUANTILES:
        assert table.rows[0][f"below {each}"] == pytest.approx(each, abs=0.05)


def test_a_checkpoint_is_scored_on_the_first_test_rows():
    y = np.repeat([3.0, 100.0], process_race.TEST_ROWS)
    data = workloads.Split(None, y, np.ones((len(y), 1)), y)
    checkpoint = Checkpoint("constant", 7, lambda X: (X[:, 0], 2 * X[:, 0]))
    _, seconds, _, error, density = process_race.score(checkpoint, data)
    assert [seconds, error, density] == pytest.approx([7, 2, -0.5 - np.log(8 * np.pi) / 2])


def test_the_race_of_processes_runs_without_its_peers(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(process_race, "find_spec", lambda library: None)
    data = workloads.generate_regression(200)
    [table] = process_race.race_processes(data, sizes=[30, 5000])
    assert [row["setting"] for row in table.rows] == ["30 rows", "160 rows", "160 rows"]
    few, *others = table.rows
    for row in others:
        assert row["test RMSE"] < min(few["test RMSE"], data.y_test.std() / 2)
        assert row["log density"] > few["log density"]
    assert capsys.readouterr().out.count("is not installed") == len(process_race.PEERS)

    results, picture = tmp_path / "results.json", tmp_path / "race.png"
    results.write_text(json.dumps({"tables": {table.title: table.rows}}))
    process_race.draw(results, picture)
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_the_scalable_deviations_are_compared_with_the_exact_ones():
    # These waves are too short for the few directions that Lanczos keeps.
    [table] = processes.compare_deviations(
        {"waves": lambda: processes.noisy_waves(300, 2, 15)}, 300, 10
    )
    ratios = {row["method"]: row["median ratio"] for row in table.rows}
    assert ratios.pop("Lanczos") > 1.1
    assert list(ratios.values()) == pytest.approx([1] * 4, abs=1e-3)  # they all see every row


def test_the_sampled_gap_finds_the_models_own():
    data = narrow.noisy_cube(300)
    for tol in 0.3, 1e-3:
        model = SVC(gamma=30, tol=tol).fit(data.X, data.y)
        assert narrow.sampled_gap(model, data) == pytest.approx(model.kkt_gap_[0], rel=0.1)


def test_the_streaming_baseline_is_the_same_model():
    [table] = ridge.compare_scaling([2000], 50, Stopwatch(budget=0))
    ours, numpy, _ = (row["test RMSE"] for row in table.rows)
    assert ours == pytest.approx(numpy, rel=1e-8)


def test_the_encoders_share_their_plain_outputs():
    frame, y = tables.mixed_table(500)
    ours = TableEncoder(scale="standard").fit_transform(frame, y)
    ours = ours[:, ours.std(axis=0) > 0]
    for theirs in tables.encode_with_peer(frame, y).T[:-1]:  # The target means differ.
        # The peer also scales the indicators of gaps.
        assert np.max(np.corrcoef(theirs, ours.T)[0, 1:]) == pytest.approx(1, abs=1e-9)


def test_the_race_on_raw_tables_follows_its_protocol(tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.normal(size=150), "town": random.choice(["a", "b", ""], 150)})
    order = frame.sample(frac=1, random_state=3).index
    labels = np.where(frame["x"] + random.normal(size=150) > 0, "yes", "no")
    labels[order[-1]] = "new"
    frame.assign(y=labels).to_csv(tmp_path / "labels.csv.gz", index=False)
    frame.assign(y=np.sin(3 * frame["x"])).to_csv(tmp_path / "wave.csv.gz", index=False)
    (tmp_path / "index.csv").write_text("name,task\nlabels,classification\nwave,regression\n")

    tasks = list(auto.read_tasks(tmp_path, 3000, seed=3))
    assert [list(task.frame.index) for task in tasks] == [list(order[:-1]), list(order)]
    details, summary = auto.race("Race", tasks, peers=["constant", "linear"])
    classes, numbers = details.rows
    share = np.mean(labels[order[:100]] == "yes")
    chances = np.where(labels[order[100:-1]] == "yes", share, 1 - share)
    assert classes["constant loss"] == pytest.approx(-np.log(chances).mean())

    wave = pd.read_csv(tmp_path / "wave.csv.gz").loc[order]
    X, y = wave[["x", "town"]], wave["y"].to_numpy()
    model = AutoRegressor(random_state=0).fit(X[:100], y[:100])
    assert numbers["loss"] == pytest.approx(np.mean((model.predict(X[100:]) - y[100:]) ** 2) ** 0.5)
    low, high = model.predict_interval(X[100:]).T
    assert numbers["in the 90% interval"] == np.mean((low <= y[100:]) & (y[100:] <= high))

    ratios = [row["loss"] / row["constant loss"] for row in details.rows]
    assert summary.rows[0]["loss, geometric mean"] == pytest.approx(np.prod(ratios) ** 0.5)
    assert (summary.rows[0]["won"], summary.rows[0]["worst table"]) == (2, "labels")


def test_the_cache_saves_entries_and_changes_nothing():
    data = workloads.SVM_WORKLOADS["two-classes"].load()
    (_, cached, hits, objective), (_, uncached, no_hits, same_objective) = (
        run_case("two-classes", caching, data, Stopwatch(budget=0))
        for caching in ("always", "never")
    )
    assert no_hits == 0 < hits
    assert cached + hits == uncached
    assert objective == same_objective


def test_the_export_is_compared_with_each_kind_of_model():
    results = export._agreement(0, 60)
    assert len(results) > 5
    assert all(each.error < 1e-6 and not each.labels for each in results)
