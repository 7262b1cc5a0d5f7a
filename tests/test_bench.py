"""The benchmarks' entrants agree, and every figure has its generator. Nothing here is timed."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib import image

from bench import (
    against_numpy,
    auto,
    charts,
    family,
    hypotheses,
    narrow,
    page,
    pictures,
    process_race,
    processes,
    ridge,
    sweep,
    tables,
    uncertainty,
    workloads,
)
from bench.__main__ import DOCS, main
from bench.cache import run_case
from bench.checkpoint import Checkpoint
from bench.measure import ONCE
from bench.sections import SECTIONS
from bench.svm import compare_svms
from bench.table import Table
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
        if name != case.timed_only:
            assert_close(run(), ours[1](), 1e-5)


def test_the_svm_table_has_each_entrant_at_equal_quality():
    details, summary = compare_svms(ONCE, ["regression"])
    scores = [row["Test score"] for row in details.rows]
    assert len(scores) >= 3
    assert max(scores) - min(scores) < 0.001
    ours, _, theirs, *_ = (row["Fit s"] for row in details.rows)
    assert summary.rows[0]["Fit × scikit-learn"] == theirs / ours


def test_a_race_is_between_fits_of_equal_quality():
    shapes = [sweep.Shape(rows=200), sweep.Shape("linear", 200, 300, density=0.1, classes=0)]
    table, closest = sweep.compare_shapes(shapes)
    names = ["rbf, 200 × 20", "linear, 200 × 300, density 0.1, regression"]
    assert [row["Shape"] for row in table.rows] == names
    assert closest.rows[-1]["×"] == pytest.approx(np.prod([row["×"] for row in table.rows]) ** 0.5)
    for row in table.rows:
        assert row["Score"] == pytest.approx(row["Its score"], abs=0.005)


def test_the_familys_entrants_agree():
    [table] = family.compare_nu(ONCE, ["small"])
    assert max(row["Difference"] for row in table.rows) < 0.01
    [table] = family.compare_probabilities(ONCE, ["small"])
    [row] = table.rows
    assert row["Log loss"] == pytest.approx(row["scikit-learn's log loss"], rel=0.02)


def test_the_tanimoto_matrix_is_rdkits():
    from bench import molecules  # Some Pythons have no RDKit.

    table = molecules.compare_matrices(100, ONCE)
    assert {row["Difference"] for row in table.rows} == {0}


@pytest.mark.parametrize("peer", ["MMD, NumPy loop", "MMD, NumPy product"])
def test_the_two_sample_entrants_agree(peer):
    X, Y = np.random.default_rng(0).normal(size=(2, 60, hypotheses.FEATURES))
    statistic, pvalue = hypotheses.ENTRANTS[peer](X, Y[:50])
    ours = hypotheses.ENTRANTS["MMD, one width"](X, Y[:50], random_state=0)
    assert ours.statistic == pytest.approx(statistic, rel=1e-9)
    assert ours.pvalue == pytest.approx(pvalue, abs=0.07)


def test_an_update_gives_the_refitted_model():
    [table] = compare_updates(ONCE, 100)
    assert max(row["Difference"] for row in table.rows) < 1e-9


def test_the_uncertain_models_are_honest():
    [table] = uncertainty.compare_logistic(ONCE, "small")
    exact, low_rank, machine = (row["Log loss"] for row in table.rows[-3:])
    assert [low_rank, machine] == pytest.approx([exact, exact], abs=0.08)
    [table] = uncertainty.measure_quantiles(ONCE, "regression")
    for each in uncertainty.QUANTILES:
        assert table.rows[0][f"Below {each}"] == pytest.approx(each, abs=0.05)


def test_a_checkpoint_is_scored_on_the_first_test_rows():
    y = np.repeat([3.0, 100.0], process_race.TEST_ROWS)
    data = workloads.Split(None, y, np.ones((len(y), 1)), y)
    checkpoint = Checkpoint("constant", 7, lambda X: (X[:, 0], 2 * X[:, 0]))
    _, seconds, _, error, density = process_race.score(checkpoint, data)
    assert [seconds, error, density] == pytest.approx([7, 2, -0.5 - np.log(8 * np.pi) / 2])


def test_the_race_of_processes_runs_without_its_peers(monkeypatch, capsys):
    monkeypatch.setattr(process_race, "find_spec", lambda library: None)
    data = workloads.generate_regression(200)
    table, best = process_race.race_processes(lambda: data, sizes=[30, 5000])
    assert [row["Setting"] for row in table.rows] == ["30 rows", "160 rows", "160 rows"]
    few, *others = table.rows
    for row in others:
        assert row["RMSE"] < min(few["RMSE"], data.y_test.std() / 2)
        assert row["Log density"] > few["Log density"]
    assert capsys.readouterr().out.count("is not installed") == len(process_race.PEERS)
    assert best.rows[0]["RMSE"] == others[0]["RMSE"]

    errors, _ = charts.process_race(table.rows).axes
    assert list(errors.lines[0].get_ydata()) == [few["RMSE"], others[0]["RMSE"]]


def test_the_scalable_deviations_are_compared_with_the_exact_ones():
    # These waves are too short for the few directions that Lanczos keeps.
    [table] = processes.compare_deviations(
        {"waves": lambda: processes.noisy_waves(300, 2, 15)}, 300, 10
    )
    ratios = {method: table.rows[0][method] for method in processes.METHODS}
    assert ratios.pop("Lanczos") > 1.1
    assert list(ratios.values()) == pytest.approx([1] * 4, abs=1e-3)  # they all see every row


def test_the_sampled_gap_finds_the_models_own():
    data = narrow.noisy_cube(300)
    for tol in 0.3, 1e-3:
        model = SVC(gamma=30, tol=tol).fit(data.X, data.y)
        assert narrow.sampled_gap(model, data) == pytest.approx(model.kkt_gap_[0], rel=0.1)


def test_the_streaming_baseline_is_the_same_model():
    [table] = ridge.compare_scaling(ONCE, [2000], 50)
    row = table.rows[0]
    assert row["RMSE or error rate"] == pytest.approx(row["Its RMSE or error rate"], rel=1e-8)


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
    details, summary = auto.compare_auto(tmp_path, [3000], 3, peers=["constant", "linear"])
    classes, numbers = details.rows
    share = np.mean(labels[order[:100]] == "yes")
    chances = np.where(labels[order[100:-1]] == "yes", share, 1 - share)
    assert classes["Loss"] / classes["Loss ÷ constant's"] == pytest.approx(-np.log(chances).mean())

    wave = pd.read_csv(tmp_path / "wave.csv.gz").loc[order]
    X, y = wave[["x", "town"]], wave["y"].to_numpy()
    model = AutoRegressor(random_state=0).fit(X[:100], y[:100])
    assert numbers["Loss"] == pytest.approx(np.mean((model.predict(X[100:]) - y[100:]) ** 2) ** 0.5)
    low, high = model.predict_interval(X[100:]).T
    assert numbers["In the 90% interval"] == np.mean((low <= y[100:]) & (y[100:] <= high))

    ratios = [row["Loss ÷ constant's"] for row in details.rows]
    assert summary.rows[0]["Loss ÷ constant's"] == pytest.approx(np.prod(ratios) ** 0.5)
    assert (summary.rows[0]["Won"], summary.rows[0]["Worst"]) == (2, ratios[0])


def test_the_cache_saves_entries_and_changes_nothing():
    data = workloads.SVM_WORKLOADS["two-classes"].load()
    (_, cached, hits, objective), (_, uncached, no_hits, same_objective) = (
        run_case("two-classes", caching, data, ONCE) for caching in ("always", "never")
    )
    assert no_hits == 0 < hits
    assert cached + hits == uncached
    assert objective == same_objective


def test_the_export_is_compared_with_each_kind_of_model():
    from bench import export  # Some Pythons have no ONNX Runtime.

    results = export._agreement(0, 60)
    assert len(results) > 5
    assert all(each.error < 1e-6 and not each.labels for each in results)


def test_every_table_of_the_performance_page_has_its_section():
    text = (DOCS / "performance.md").read_text("utf-8")
    assert page.sections_of(text) <= set(SECTIONS)
    assert set(charts.CHARTS) <= page.sections_of(text)
    unmeasured = re.findall(r"\n\n\| (.*?) \|", page.MEASURED.sub("", text))
    assert unmeasured == ["Job", "Command", "Data"]


def test_every_picture_has_its_generator_and_is_shown():
    drawn = {*pictures.painters(DOCS), *(name for name, _ in charts.CHARTS.values())}
    assert {DOCS / "pictures" / name for name in drawn} == set(DOCS.rglob("*.png"))
    pages = [*DOCS.rglob("*.md"), DOCS.parent / "README.md"]
    text = "".join(path.read_text("utf-8") for path in pages)
    assert set(re.findall(r"pictures/([\w-]+\.png)\)", text)) == drawn


def test_the_overview_shows_the_pages_ratios():
    text = (DOCS / "performance.md").read_text("utf-8")
    svms, raw = page.rows_of(text, "svm"), page.rows_of(text, "auto")
    left, right = charts.overview(svms, raw).axes
    ends = [[bar.get_x() + bar.get_width() for bar in x.containers[0]] for x in (left, right)]
    assert ends[0] == pytest.approx([float(row["Fit × scikit-learn"]) for row in svms[:-1]])
    assert ends[1] == pytest.approx(sorted(float(row["Loss ÷ CatBoost's"]) for row in raw))


def test_a_page_chooses_its_table_and_columns():
    first, second = Table("First", "Name:<"), Table("Second", "Rows", "Name:<9", "s", "Score:.1%")
    second.add(12_000, "a", 0.012345, 0.5)
    second.add(None, "b", 1234.5, 1)
    other = "| Name |\n|---|\n| old |\n\n*Section `other`. Old.*\n\nText.\n\n"
    old = other + "| Name | s | Rows |\n|---|--:|--:|\n| old | 1 | 2 |\n\n*Section `this`. Old.*\n"
    rows = "| Name | s | Rows |\n|---|--:|--:|\n| a | 0.0123 | 12,000 |\n| b | 1,234 |  |\n"
    new = page.rewritten(old, "this", [first, second], "New.")
    assert new == other + rows + "\n*Section `this`. New.*\n"
    with pytest.raises(ValueError, match="No table of the section this"):
        page.rewritten(old, "this", [first], "New.")


def test_a_trial_renews_a_copy_and_leaves_what_it_cannot_measure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MERCER_DATA", raising=False)
    monkeypatch.setitem(SECTIONS, "cube", replace(SECTIONS["cube"], peers=("no-such-peer",)))
    monkeypatch.setitem(SECTIONS, "covtype", replace(SECTIONS["covtype"], peers=()))
    before = (DOCS / "performance.md").read_text("utf-8")
    only = ["--only", "cube", "covtype", "updates"]
    message = "cube: no-such-peer is not installed.\n.*covtype: MERCER_DATA must name"
    with pytest.raises(SystemExit, match=message):
        main(["figures", "--trial", "copy", "--machine", "An abacus", *only])

    assert (DOCS / "performance.md").read_text("utf-8") == before
    after = (tmp_path / "copy" / "performance.md").read_text("utf-8")
    old, new = ([x[0] for x in page.MEASURED.finditer(text)] for text in (before, after))
    [changed] = set(new) - set(old)
    assert "*Section `updates`. An abacus" in changed
    assert page.MEASURED.sub("", after) == page.MEASURED.sub("", before)
    results = json.loads((tmp_path / "bench-results.json").read_text("utf-8"))
    [measured] = results["sections"]["updates"].values()
    shown = [float(row["ms for each"]) for row in page.rows_of(after, "updates")]
    assert shown == pytest.approx([row["ms for each"] for row in measured], rel=0.01)


def test_a_guide_pages_picture_comes_from_its_code(tmp_path):
    blocks = [
        "import matplotlib.pyplot as p",
        'p.figure(figsize=(2, 1)).savefig("a.png", dpi=9)',
        "1 / 0",
    ]
    text = "".join(f"```python\n{code}\n```\n" for code in blocks) + "![](pictures/a.png)"
    (tmp_path / "guide.md").write_text(text, "utf-8")
    pictures.painters(tmp_path)["a.png"](tmp_path / "a.png")
    assert image.imread(tmp_path / "a.png").shape[:2] == (9, 18)
