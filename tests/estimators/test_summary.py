"""`summary()`, and what a notebook shows of a fitted model."""

import pickle
import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import mercer as m
from estimator_list import ESTIMATORS, small, target_for, with_settings
from mercer._estimators.summary import describe_model
from mercer._tables.models import TableRegressor
from mercer.kernels import RBF
from samples import blobs
from saved_models import FIXTURES, TARGETS, VALUES, X, reloaded

pytestmark = [
    pytest.mark.filterwarnings("ignore:The best .* (edge|grid)"),
    pytest.mark.usefixtures("few_steps"),
]


def facts(model):
    """Read the printed table. An indented line continues the one before it."""
    entries = re.split(r"\n(?=\S)", model.summary())
    return dict(re.split(r"  +", entry, maxsplit=1) for entry in entries)


class Cells(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.cells = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.cells += [""] * (tag in ("th", "td"))

    def handle_data(self, text):
        self.cells[-1] += text


@pytest.mark.parametrize("kind", ESTIMATORS, ids=lambda kind: kind.__name__)
def test_every_estimator_states_its_fit(kind):
    gamma = {"gammas": [0.375]} if hasattr(kind, "gammas") else {"gamma": 0.375}
    model = with_settings(small(kind), {"kernel": "rbf", **gamma})
    with pytest.raises(NotFittedError):
        model.summary()
    assert "pre-wrap; font-family" not in model._repr_mimebundle_()["text/html"]

    summary = model.fit(X, target_for(model)).summary()
    assert repr(summary) == summary == reloaded(model).summary()
    found = facts(model)
    assert Cells(summary._repr_html_()).cells[::2] == list(found)
    shown = model._repr_mimebundle_()
    assert shown["text/plain"] == repr(model) == BaseEstimator.__repr__(model)
    for html in (shown["text/html"], model._repr_html_()):
        assert "sk-top-container" in html
        assert html.count(summary._repr_html_()) == 1
    if kind is m.TableEncoder:
        assert found == dict.fromkeys(("x0", "x1", "x2"), "number")
        return

    inner = getattr(model, "best_estimator_", model)
    assert found["model"].partition("(")[0] == type(inner).__name__
    assert found["features"].partition(":")[0] == "3"
    assert found.get("rows", "36") == "36"
    assert (found.get("task") == "regression") == is_regressor(model)
    if is_classifier(model):
        names = ", ".join(f"'{each}'" for each in np.unique(target_for(model)))
        assert found["classes"] == f"{len(model.classes_)}: {names}"
    if kind.__name__.startswith("GP"):  # They learn the kernel.
        texts = found["kernel"], repr(model.kernel_)
        rounded, exact = ([*map(float, re.findall(r"\d[\d.e+-]*", each))] for each in texts)
        assert rounded == pytest.approx(exact, rel=1e-5)
    elif model.get_params().keys() & {"gamma", "gammas"}:
        assert "gamma=0.375" in found["kernel"]
    if hasattr(inner, "support_vectors_"):
        assert found["support vectors"] == str(len(inner.support_vectors_))
    if hasattr(model, "features_"):
        assert found["landmarks"] == str(len(model.features_.components_))
    if hasattr(model, "best_score_"):
        assert float(found["best score"].split()[0]) == pytest.approx(model.best_score_, rel=1e-3)
        pairs = (each.split("=") for each in found["best parameters"].split(", "))
        assert {key: float(x) for key, x in pairs} == pytest.approx(model.best_params_, rel=1e-5)
    assert found.get("solver") == getattr(inner, "solver_", None)


def test_a_whole_summary():
    model = m.SVC(C=2).fit(X, TARGETS["two"])
    assert model.summary().splitlines() == [
        "task             classification",
        "classes          2: '0', '1'",
        "rows             36",
        "features         3",
        "model            SVC(C=2)",
        f"kernel           RBF(gamma={1 / (3 * X.var()):.6g})",
        f"support vectors  {len(model.support_)}",
        f"converged        yes, in {model.n_iter_[0]} iterations",
    ]
    assert pickle.loads(pickle.dumps(model.summary()))._repr_html_() in model._repr_html_()
    with sklearn.config_context(display="text"):
        assert model._repr_mimebundle_() == {"text/plain": "SVC(C=2)"}


@pytest.mark.parametrize(
    "kind",
    [
        *(m.SVC, m.KernelQuantileRegressor, m.KernelLogisticRegression, m.LowRankSVC),
        *(m.KernelPerceptron, m.MKLRegressor),
    ],
    ids=lambda kind: kind.__name__,
)
def test_it_says_whether_the_fit_converged(kind):
    model = with_settings(small(kind), {"kernel": "rbf", "C": 100})
    assert facts(model.fit(X, target_for(model)))["converged"].startswith("yes")
    with pytest.warns(ConvergenceWarning):
        model.set_params(max_iter=1).fit(X, target_for(model))
    stopped = reloaded(model.set_params(max_iter=1000))
    assert facts(stopped)["converged"].startswith("no")


def test_the_noise_is_in_the_units_of_the_target(rng):
    rows = rng.uniform(-3, 3, (300, 1))
    y = 1000 * np.sin(rows[:, 0]) + rng.normal(0, 50, 300)
    for model in (m.GPRegressor(), TableRegressor(m.TableEncoder(), m.GPRegressor())):
        found = facts(model.fit(rows, y))
        assert float(re.search(r"deviation of (\S+)", found["noise"])[1]) == pytest.approx(50, 0.15)
        assert found["learning"] == "converged"


def test_a_compressed_model():
    rows, y = blobs(200)
    small_model = m.compress(m.SVC(C=0.1).fit(rows, y), rows, n_centres=4)
    found = facts(small_model)
    assert found["centres"] == "4"
    assert float(found["error"].split()[0]) == pytest.approx(small_model.error_, rel=0.05)


def test_text_stays_text():
    names = ["<script>alert(1)</script>", "from $1 to $2", "two\nlines & more"]
    frame, labels = pd.DataFrame(X, columns=names), np.where(VALUES > 0, "<b>", "</td>")
    for model in (m.SVC(), m.TableEncoder(), m.AutoClassifier(max_time=1e-9)):
        html = model.fit(frame, labels).summary()._repr_html_()
        page = Cells(html)
        assert page.tags == {"table", "tr", "th", "td", "span"}
        assert all(repr(name)[1:-1] in "".join(page.cells) for name in names)
        assert not re.search(r"\$[^<]*\$", html)


def test_many_classes_or_columns_give_a_short_summary(rng, monkeypatch):
    count = 10_000
    wide = pd.DataFrame(rng.normal(size=(4, count))).add_prefix("c")
    neighbors = m.KernelNeighborsClassifier(1)
    neighbors.fit(np.arange(2 * count)[:, None], np.arange(2 * count) // 2)
    ridge = m.KernelRidge(kernel=RBF(length_scale=rng.uniform(50, 99, count))).fit(wide, range(4))
    for model in (neighbors, ridge, m.TableEncoder().fit(wide)):
        assert "and 9,992 more" in model.summary()
        assert len(model.summary()) < 500
    assert facts(ridge)["kernel"].endswith(", and 9,992 more))")

    auto = m.AutoRegressor(max_time=1e-9).fit(wide.iloc[:, :1001], range(4))
    monkeypatch.delattr("mercer._tables.auto.base.importances")
    assert "and 993 more: number" in auto.summary()
    assert auto.summary()._repr_html_() in auto._repr_html_()


def test_showing_a_model_computes_none_of_its_lazy_attributes(monkeypatch):
    model = m.Nystroem(n_components=5).fit(X)
    monkeypatch.delattr("mercer._estimators.features.nystroem._inverse_square_root")
    assert "landmarks" in model._repr_html_()


@pytest.mark.parametrize(
    "folder", sorted(FIXTURES.glob("format-[14]*")), ids=lambda path: path.name
)
def test_every_saved_model_has_one(folder):
    for path in folder.glob("*.mercer"):
        model = m.load(path)
        assert describe_model(model).keys() >= {"model"}, path.name
        if hasattr(model, "summary"):
            assert len(model.summary().splitlines()) >= 3, path.name


def test_a_libsvm_model_claims_nothing_of_its_fit():
    found = facts(m.load(FIXTURES / "format-1" / "SVC-libsvm.mercer"))
    assert list(found) == ["task", "classes", "features", "model", "kernel", "support vectors"]
    assert found["model"] == "SVC"


def test_a_notebook_shows_a_subclass_with_its_own_fit():
    class Majority(m.SVC):
        def fit(self, X, y):
            self.label_ = max(y)
            return self

    assert "Majority" in Majority().fit([[0]], [1])._repr_mimebundle_()["text/html"]


def test_classes_that_are_dates():
    y = np.array(["2020-01-01", "2021-01-01"], "M8[ns]")
    assert "'2021-01-01T" in facts(m.SVC().fit([[0], [1]], y))["classes"]


@pytest.mark.parametrize(
    "name", ["RandomFourierFeatures", "RBFSampler", "ExplicitFeatures", "PolynomialCountSketch"]
)
def test_a_map_states_the_gamma_that_it_chose(name, rng):
    X = rng.normal(size=(30, 3))
    model = reloaded(getattr(m, name)(gamma="scale").fit(X))
    assert f"gamma={1 / (3 * X.var()):.6g}" in facts(model)["kernel"]


def test_saved_files_keep_the_facts_that_only_a_summary_uses():
    found = {x.stem: facts(m.load(x)) for x in FIXTURES.glob("format-4-summaries/*.mercer")}
    for name in "GPClassifier", "GPRegressor-learnt":
        assert found.pop(name)["learning"] == "converged"
    for name in "RandomFourierFeatures", "RBFSampler", "ExplicitFeatures-offset":
        assert "gamma=" in found.pop(name)["kernel"]
    assert "C=scale" in found["KernelQuantileRegressor"]["model"]
    assert [each["converged"].partition(",")[0] for each in found.values()] == ["yes"] * 6
