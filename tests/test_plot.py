import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.contour import ContourSet
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

import mercer
from mercer import SVC, SVCCV, SVR, SVRCV, GPRegressor, NuSVR, Nystroem, OneClassSVM, plot
from mercer._cli import main
from mercer.io import read_libsvm_model, write_libsvm_model
from mercer.kernels import RBF, Custom, Linear, Sigmoid
from samples import blobs, output_of, rbf_block, wave

matplotlib.use("Agg")

X2, Y2 = blobs(60, distance=2)
X1, Y1 = wave(50, features=1)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def drawn(ax):
    return {artist.get_label(): artist for artist in [*ax.collections, *ax.lines]}


def contours(ax):
    """The points of each contour line, by its level."""
    lines = [each for each in ax.collections if isinstance(each, ContourSet) and not each.filled]
    return {
        level: np.concatenate(segments)
        for each in lines
        for level, segments in zip(each.levels, each.allsegs, strict=True)
    }


def edges(band):
    """Each x, with the lower and the upper edge there."""
    table = pd.DataFrame(band.get_paths()[0].vertices).groupby(0)[1].agg(["min", "max"])
    return table.index.to_numpy()[:, None], table["min"].to_numpy(), table["max"].to_numpy()


def test_importing_mercer_leaves_matplotlib_alone_and_a_missing_one_is_explained():
    code = """
        import sys, mercer
        assert "matplotlib" not in sys.modules
        sys.modules["matplotlib"] = None
        try:
            import mercer.plot
        except ImportError as error:
            print(error)
    """
    assert "plot extra" in output_of(code)


@pytest.mark.parametrize(
    "draw",
    [
        lambda ax: plot.decision_boundary(SVC().fit(X2, Y2), X2, Y2, ax=ax),
        lambda ax: plot.regression_curve(SVR().fit(X1, Y1), X1, Y1, ax=ax),
        lambda ax: plot.search_map(SVCCV(Cs=2, gammas=2).fit(X2, Y2), ax=ax),
        lambda ax: plot.kernel_matrix(RBF(), X2, ax=ax),
        lambda ax: plot.spectrum(RBF(), X2, ax=ax),
        lambda ax: plot.approximation_error(Nystroem(), X2, ax=ax),
    ],
)
def test_each_draws_on_the_given_axes_or_on_new_ones(draw):
    figure, (ax, other) = pyplot.subplots(1, 2)
    assert draw(ax) is ax
    assert (ax.has_data(), other.has_data(), len(pyplot.get_fignums())) == (True, False, 1)
    fresh = draw(None)
    assert fresh.figure is not figure
    assert fresh.get_xlabel() != "" != fresh.get_ylabel()
    fresh.figure.canvas.draw()


@pytest.mark.parametrize(
    "model",
    [SVC(gamma=0.3, tol=1e-6), SVCCV(Cs=[1], gammas=[0.3], tol=1e-6)],
    ids=["bare", "search"],
)
@pytest.mark.parametrize("is_scaled", [False, True])
def test_boundary_margins_and_support_vectors(model, is_scaled):
    X = pd.DataFrame(X2 * [1, 100] if is_scaled else X2, columns=["width", "height"])
    y, front = np.array(["oak", "elm"])[Y2], StandardScaler() if is_scaled else "passthrough"
    ax = plot.decision_boundary(make_pipeline(front, model).fit(X, y), X, y)
    peer = make_pipeline(front, svm.SVC(gamma=0.3, tol=1e-6)).fit(X.to_numpy(), y)
    assert sorted(contours(ax)) == [-1, 0, 1]
    for level, points in contours(ax).items():
        assert_allclose(peer.decision_function(points), level, atol=1e-3)
    assert_array_equal(drawn(ax)["support vectors"].get_offsets(), X.iloc[peer[-1].support_])
    assert_array_equal(drawn(ax)["oak"].get_offsets(), X[y == "oak"])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("width", "height")
    ax.figure.canvas.draw()
    assert ax.transData.transform(X)[:, 1].max() < ax.get_legend().get_window_extent().y0


def test_rows_other_than_the_training_set_get_no_false_rings():
    model = make_pipeline(StandardScaler(), SVC()).fit(X2, Y2)
    assert "support vectors" not in drawn(plot.decision_boundary(model, X2[::-1], Y2[::-1]))
    model = SVC().fit(sparse.csr_array(X2), Y2)
    rings = drawn(plot.decision_boundary(model, sparse.csr_array(X2[:9])))["support vectors"]
    assert_array_equal(rings.get_offsets(), X2[model.support_])


@pytest.mark.parametrize(
    ("model", "classes"),
    [
        (SVC(), 2),
        (SVC(decision_function_shape="ovo"), 4),
        (OneClassSVM(nu=0.2), 1),
        (mercer.KernelRidgeClassifier(kernel="rbf"), 2),
        (mercer.KernelNeighborsClassifier(), 2),
        (mercer.KernelKMeans(3, random_state=0), 3),
        (mercer.MKLClassifier(method="uniform"), 2),
        (mercer.LowRankSVC(Nystroem(n_components=9, random_state=0)), 2),
    ],
    ids=lambda value: type(value).__name__,
)
def test_each_row_lies_in_a_region_of_the_colour_of_its_prediction(model, classes):
    X, y = blobs(60, max(classes, 2), distance=6)
    ax = plot.decision_boundary(model.fit(X, 10 - y), X)
    regions = [
        (path, colour[:3])
        for each in ax.collections
        if isinstance(each, ContourSet) and each.filled
        for path, colour in zip(each.get_paths(), each.get_facecolor(), strict=True)
    ]
    # The edge of one class runs through its support vectors.
    is_clear = np.abs(model.decision_function(X)) > 0.02 if classes == 1 else True
    for label in np.unique(model.predict(X)):
        dots = drawn(ax)[{1: "inlier", -1: "outlier"}[label] if classes == 1 else str(label)]
        assert_array_equal(dots.get_offsets(), X[model.predict(X) == label])
        [region] = [
            path for path, colour in regions if (colour == dots.get_facecolor()[0, :3]).all()
        ]
        points = X[(model.predict(X) == label) & is_clear]
        crossings = sum(type(region)(ring).contains_points(points) for ring in region.to_polygons())
        assert (crossings % 2 == 1).all()
    has_margins = classes == 2 and type(model).__name__.endswith(("SVC", "MKLClassifier"))
    assert ("margins" in drawn(ax)) == has_margins


def test_the_tube_is_in_the_targets_own_units():
    machine = make_pipeline(StandardScaler(), SVR(epsilon=0.3, tol=1e-7))
    X, y = pd.DataFrame({"dose": X1[:, 0]}), pd.Series(50 * Y1, name="effect")
    model = TransformedTargetRegressor(machine, transformer=StandardScaler()).fit(X, y)
    ax = plot.regression_curve(model, X["dose"], y)
    peer = make_pipeline(StandardScaler(), svm.SVR(epsilon=0.3, tol=1e-7)).fit(X1, scale(Y1))
    x, lower, upper = edges(drawn(ax)["ε-tube"])
    expected = peer.predict(x) * y.std(ddof=0) + y.mean()
    assert_allclose(drawn(ax)["prediction"].get_ydata(), expected, atol=1e-2)
    assert_allclose([expected - lower, upper - expected], 0.3 * y.std(ddof=0), atol=1e-2)
    assert_array_equal(drawn(ax)["support vectors"].get_offsets(), np.c_[X1, y][peer[-1].support_])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("dose", "effect")


def test_the_tube_of_nu_svr_is_the_one_that_gives_svr_the_same_curve():
    model = NuSVR(nu=0.3, tol=1e-8).fit(X1, Y1)
    x, lower, upper = edges(drawn(plot.regression_curve(model, X1[:, 0], Y1))["ε-tube"])
    peer = svm.SVR(epsilon=np.mean(upper - lower) / 2, tol=1e-8).fit(X1, Y1)
    assert_allclose(peer.predict(x), model.predict(x), atol=1e-4)
    assert "ε-tube" not in drawn(plot.regression_curve(model, X1))


def test_a_tube_that_a_libsvm_file_does_not_hold_is_left_out(tmp_path):
    write_libsvm_model(SVR(epsilon=0.5).fit(X1, Y1), tmp_path / "model")
    ax = plot.regression_curve(read_libsvm_model(tmp_path / "model"), X1, Y1)
    assert drawn(ax).keys() == {"data", "prediction"}


def test_a_model_from_the_command_is_drawn_in_the_tables_units(tmp_path):
    table = pd.DataFrame({"dose": 10 * X1[:, 0], "effect": 50 * Y1})
    table.to_csv(data := tmp_path / "data.csv", index=False)
    main(["fit", str(data), "-o", str(tmp_path / "model"), "--epsilon", "10"])
    model = mercer.load(tmp_path / "model")
    parts = drawn(plot.regression_curve(model, table[["dose"]], table["effect"]))
    x, lower, upper = edges(parts["ε-tube"])
    assert_allclose((lower + upper) / 2, model.predict(pd.DataFrame(x, columns=["dose"])))
    errors = (table["effect"] - model.predict(table[["dose"]])).abs()
    furthest = errors.nlargest(len(model.estimator_.support_)).sort_index()
    assert_allclose(parts["support vectors"].get_offsets(), table.loc[furthest.index])
    assert_allclose((upper - lower) / 2, furthest.min(), atol=0.1)


def test_the_band_of_a_gaussian_process():
    model = GPRegressor(RBF(gamma=0.5), noise=0.1, optimize=False, normalize_y=False).fit(X1, Y1)
    x, lower, upper = edges(drawn(plot.regression_curve(model, X1, Y1, span=(-5, 7)))["95% band"])
    weights = np.linalg.solve(rbf_block(X1, X1) + 0.1 * np.eye(len(X1)), rbf_block(X1, x))
    reach = 1.959964 * np.sqrt(1 - (weights * rbf_block(X1, x)).sum(axis=0))
    assert (x.min(), x.max()) == (-5, 7)
    assert_allclose([lower, upper], [Y1 @ weights - reach, Y1 @ weights + reach], atol=1e-5)


@pytest.mark.parametrize(
    "search",
    [
        make_pipeline("passthrough", SVCCV(Cs=[10, 0.1], gammas=[3, 0.01], cv=3)),
        GridSearchCV(make_pipeline(SVC()), {"svc__C": [10, 0.1], "svc__gamma": [3, 0.01]}, cv=3),
    ],
    ids=["ours", "scikit-learn's"],
)
def test_search_map(search):
    ax = plot.search_map(search.fit(X2, Y2))
    expected = [
        [cross_val_score(svm.SVC(C=C, gamma=gamma), X2, Y2, cv=3).mean() for gamma in (0.01, 3)]
        for C in (0.1, 10)
    ]
    assert_allclose(ax.images[0].get_array(), expected)
    assert [text.get_text() for text in ax.texts] == [f"{x:.3f}" for x in np.ravel(expected)]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("γ", "C")
    assert [text.get_text() for text in ax.get_xticklabels()] == ["0.01", "3"]
    column, row = np.add(ax.patches[0].get_xy(), 0.5).astype(int)
    assert expected[row][column] == np.max(expected)


def test_search_map_takes_the_best_over_other_parameters():
    search = SVRCV(Cs=[1, 10], gammas=[0.1, 1], epsilons=[0.05, 0.5]).fit(X1, Y1)
    results = pd.DataFrame(search.cv_results_)
    for name, ax in [
        ("gamma", plot.search_map(search)),
        ("epsilon", plot.search_map(search, x="epsilon")),
    ]:
        expected = results.pivot_table("mean_test_score", "param_C", f"param_{name}", "max")
        assert_allclose(ax.images[0].get_array(), expected)
    with pytest.raises(ValueError, match="no parameter 'nu'"):
        plot.search_map(search, y="nu")
    line = SVCCV(kernel="linear", Cs=2).fit(X2, Y2)
    scores = plot.search_map(line).images[0].get_array()
    assert_allclose(scores, line.cv_results_["mean_test_score"][:, None])


def test_kernel_matrix_of_each_kind_of_kernel():
    X, y = scale(X2), np.array(["oak", "elm"])[Y2]
    order = np.r_[1:60:2, 0:60:2]
    model = make_pipeline(StandardScaler(), SVC(gamma=0.5)).fit(X2, y)
    cases = [(RBF(gamma=0.5), X), (rbf_block, X), ("precomputed", rbf_block(X, X)), (model, X2)]
    for kernel, rows in cases:
        ax = plot.kernel_matrix(kernel, rows, y)
        assert_allclose(ax.images[0].get_array(), rbf_block(X[order], X[order]), atol=1e-12)
        assert [text.get_text() for text in ax.get_xticklabels()] == ["elm", "oak"]
    ax = plot.kernel_matrix(Custom(lambda A, B: A[:, None] == B), list(y), max_rows=10)
    assert (ax.images[0].get_array().shape, ax.get_xlabel()) == ((10, 10), "10 of 60 rows")


def test_spectrum_shows_negative_eigenvalues_and_hides_rounding():
    ax = plot.spectrum(Linear(), X2)
    assert_allclose(ax.lines[0].get_ydata(), np.linalg.svdvals(X2) ** 2)
    _, positive, negative = plot.spectrum(Sigmoid(), X2, ax=ax).lines
    values = np.linalg.eigvalsh(np.tanh(X2 @ X2.T))
    assert_allclose(positive.get_ydata()[:5], values[::-1][:5])
    assert_allclose(negative.get_ydata()[:5], -values[:5])
    assert ax.lines[0].get_color() != positive.get_color() == negative.get_color()


def test_approximation_error_agrees_with_theory(rng):
    X, counts = rng.normal(size=(400, 8)), np.array([4, 8, 64])
    maps = [mercer.RBFSampler(gamma=0.1), Nystroem("linear")]
    random, landmarks = plot.approximation_error(maps, X, counts=counts, repeats=20).lines
    K = rbf_block(X, X, 0.1)
    variances = 1 + K**4 / 2 - K**2  # of 2 cos(ω·x + b) cos(ω·z + b)
    expected = np.sqrt(variances.mean() / counts / np.mean(K**2))
    assert_array_equal(random.get_xdata(), counts)
    assert_allclose(random.get_ydata(), expected, rtol=0.15)
    # Eight landmarks span the space.
    assert landmarks.get_ydata()[0] > 0.3
    assert landmarks.get_ydata()[1:].max() < 1e-5
    assert not hasattr(maps[1], "components_")


@pytest.mark.parametrize(
    ("draw", "error", "message"),
    [
        (lambda: plot.decision_boundary(SVC(), X2), NotFittedError, "not fitted"),
        (lambda: plot.decision_boundary(X2, Y2), TypeError, "fitted model"),
        (lambda: plot.decision_boundary(SVR().fit(X2, Y2), X2), TypeError, "regression_curve"),
        (lambda: plot.decision_boundary(SVC().fit(X2, Y2), X1), ValueError, "but X has 1"),
        (lambda: plot.decision_boundary(SVC().fit(X2, Y2), X2, Y1), ValueError, "each of 60"),
        (
            lambda: plot.decision_boundary(SVC(kernel="precomputed").fit(X2 @ X2.T, Y2), X2),
            ValueError,
            "precomputed",
        ),
        (lambda: plot.regression_curve(SVC().fit(X2, Y2), X2), TypeError, "decision_boundary"),
        (lambda: plot.regression_curve(SVR().fit(X2, Y2), X2), ValueError, "of 1 feature,"),
        (
            lambda: plot.regression_curve(mercer.KernelRidge().fit(X1, np.c_[Y1, Y1]), X1),
            ValueError,
            "one target",
        ),
        (lambda: plot.search_map(SVC().fit(X2, Y2)), TypeError, "needs a search"),
        (lambda: plot.kernel_matrix("precomputed", X2), ValueError, "square"),
        (lambda: plot.spectrum(Linear(), 0 * X2), ValueError, "is zero"),
        (lambda: plot.approximation_error(RBF(), X2), TypeError, "Nystroem"),
        (lambda: plot.approximation_error(Nystroem(whiten=False), X2), ValueError, "whiten"),
    ],
)
def test_refusals_leave_no_empty_figure(draw, error, message):
    with pytest.raises(error, match=message):
        draw()
    assert pyplot.get_fignums() == []


def test_the_boundary_of_a_kernel_that_takes_no_negative_values():
    X = X2 - X2.min(axis=0)
    model = SVC(kernel="chi2").fit(X, Y2)
    boundary = contours(plot.decision_boundary(model, X, Y2))[0]
    assert_allclose(model.decision_function(boundary), 0, atol=0.02)


def test_names_are_drawn_as_text():
    """As formulas, these names would fail to draw."""
    frame = pd.DataFrame(X2, columns=["$_a $", "$^ $"])
    labels = pd.Series(np.where(Y2[0] == Y2, "_low", "~$5_ $"), name="$_ $")
    model, column = SVC(probability=True).fit(frame, labels), frame.iloc[:, :1]
    figure, axes = pyplot.subplots(4)
    plot.decision_boundary(model, frame, labels, ax=axes[0])
    plot.calibration(model, frame, labels, ax=axes[1])
    plot.kernel_matrix(model, frame, labels, ax=axes[2])
    plot.regression_curve(SVR().fit(column, X2[:, 1]), column, frame.iloc[:, 1], ax=axes[3])
    figure.canvas.draw()
    assert [axes[0].get_xlabel(), axes[3].get_ylabel()] == list(frame)
    assert [each.get_text() for each in axes[0].get_legend().texts[:2]] == [" _low", r"~\$5_ \$"]


def test_the_boundary_of_a_process_that_refuses_negative_values():
    rows = X2 - X2.min(axis=0)
    model = mercer.GPClassifier(kernel=mercer.kernels.Chi2()).fit(rows, Y2)
    [line] = contours(plot.decision_boundary(model, rows)).values()
    assert_allclose(np.median(model.predict_proba(line), axis=0), 0.5, atol=0.01)
