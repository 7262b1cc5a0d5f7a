"""A small fitted model of every kind that a file can hold, and all that it can be asked.

Running this file with a label, such as `3` or `3-name`, writes the fixtures that this format lacks.
If the names of some cases follow the label, it writes those, as is needed when they gain a field.
"""

import io
import pickle
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process.kernels import Matern
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, OneHotEncoder, StandardScaler
from sklearn.utils.validation import check_is_fitted

import mercer as m
from mercer import kernels as k
from mercer._estimators.base import RowEstimator
from mercer._tables.models import (
    SignClassifier,
    TableClassifier,
    TableOutlierDetector,
    TableRegressor,
)
from mercer._tables.names import FileLayout
from mercer._tables.sparse_encoder import SparseEncoder
from mercer._tables.string_encoder import StringEncoder

FIXTURES = Path(__file__).parent / "io" / "fixtures"
METHODS = ["predict", "decision_function", "predict_proba", "score_samples", "transform"]

# Arithmetic alone, so that no later random generator changes the fixtures' queries.
_GRID = np.modf(np.outer(np.arange(1, 43), np.sqrt([2, 3, 5])))[0]
X, QUERIES = 4 * _GRID[:36] - 2, 4 * _GRID[36:] - 2
VALUES = X[:, 0] * X[:, 1] + X[:, 2]
TARGETS = {
    "labels": np.array(["low", "middle", "high"])[np.digitize(VALUES, [-0.7, 0.7])],
    "two": (VALUES > 0).astype(int),
    "values": VALUES,
    "columns": np.column_stack([VALUES, X[:, 0] ** 2]),
    "none": None,
}

WARP = k.Warp(knots=[[-1, 0, 2], [0, 1]], values=[[0, 1, 1.5], [0, 2]])
TRANSFORMED = k.Matern().after([[1, 0.5], [-1, 2]]).after(WARP).on([0, 1])
NETWORKS = k.ArcCosine(depth=2) + k.NeuralTangent(bias=0.5)
EVERY_LEAF = (
    k.RBF(length_scale=[1, 2, 3]).bounded(length_scale=(0.1, 10))
    + 0.5 * k.Laplacian(gamma=0.3).fixed()
    + k.Matern(nu=2.5) * k.Periodic(periodicity=3).on([0])
    + k.RationalQuadratic(alpha=np.float32(0.7)) ** 2
    + k.Polynomial(degree=2, gamma=0.1).normalized()
    + 0.1 * (k.Linear() + k.Cosine() + k.Sigmoid(gamma=0.01))
)


def table(rows):
    frame = pd.DataFrame(rows, columns=["a", "b", "c"], copy=True)
    frame.loc[::4, "b"] = np.nan
    return frame.assign(colour=np.array(["red", "green", "blue"])[np.digitize(rows[:, 2], [-1, 0])])


def raw_table(rows):
    """Return a column of each kind."""
    times = pd.to_datetime((1.7e9 + 3e7 * rows[:, 0]).round(), unit="s", utc=True)
    return table(rows).assign(
        when=times.tz_convert("Europe/Paris"),
        day=times.strftime("%d/%m/%Y"),
        clock=times.strftime("%H:%M"),
        wait=pd.to_timedelta(rows[:, 1].round(2), unit="h"),
        shop=[f"shop {value:.0f}" for value in 2 * rows[:, 2]],
        row=np.arange(len(rows)),
    )


def strings(rows):
    """Spell each row in symbols that a file could easily change."""
    symbols = ["a", "\0", "é", "\ud83d", "\ude00", "😀"]
    codes = np.digitize(np.hstack([rows, rows[:, ::-1] / 2]), [-1.2, -0.6, 0, 0.6, 1.2])
    return ["".join(symbols[at] for at in row[: 3 + row[0] % 4]) for row in codes]


def with_sequences(rows):
    series = [np.outer(row[: 2 + (row[0] > 0)], [1, -0.5]) for row in rows]
    text = pd.Series([each.encode(errors="replace") for each in strings(rows)])
    return pd.DataFrame({"text": text, "trace": series, "a": rows[:, 0], "note": "unread"})


FORMS = {
    "strings": strings,
    "sequences": with_sequences,
    "dense": lambda rows: rows,
    "single": lambda rows: rows.astype(np.float32),
    "sparse": lambda rows: sparse.csr_matrix(rows * (rows > -0.5)),
    "positive": np.abs,
    "offset": lambda rows: rows + 1e6,
    "frame": lambda rows: pd.DataFrame(rows, columns=["a", "b", "c"]),
    "table": table,
    "raw": raw_table,
    "precomputed": lambda rows: np.exp(-((rows[:, None] - X) ** 2).sum(axis=2) / 2),
}


def landmarks(**options):
    return m.Nystroem(n_components=8, random_state=0, **options)


def columns():
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    steps = [("numbers", numbers, ["a", "b"]), ("text", OneHotEncoder(), ["colour"])]
    return ColumnTransformer(steps, remainder="passthrough")


def streamed(model, X, y):
    return model.partial_fit(X[:20], y[:20]).partial_fit(X[20:], y[20:])


def updated(model, X, y):
    """The last rows are few, so they stay apart from the first factor. One has no weight."""
    return model.fit(X[:-3], y[:-3]).partial_fit(X[-3:], y[-3:], [1, 0, 2], alpha=0.3)


def through_libsvm(model, X, y):
    """Write and read a LIBSVM file, whose labels are in another order than ours."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model"
        m.io.write_libsvm_model(model.fit(X, y), path)
        path.write_text(path.read_text().replace("label 0 1", "label 7 3"))
        return m.io.read_libsvm_model(path)


def on_many_rows(model, X, y):
    """These are enough for a hurried model to split them into blocks."""
    rows = 4 * np.modf(np.outer(np.arange(43, 843), np.sqrt([2, 3, 5])))[0] - 2
    return model.fit(rows, rows[:, 0] * rows[:, 1] + rows[:, 2])


def with_copies(model, X, y):
    """Repeat each row, and two of the queries."""
    rows = np.vstack([X, QUERIES[:2]])
    return model.fit(np.tile(rows, (2, 1)), np.tile(np.append(y, y[:2]), 2))


def compressed(model, X, y):
    return m.compress(model.fit(X, y), X, n_centres=3)


# The time is over at once, so the fit is quick and always the same.
HURRIED = {"max_time": 1e-9, "random_state": 0}

ENCODER = m.TableEncoder(["colour"])._for_file(FileLayout(["b", "colour", "a"], []))

# By name: the estimator, its input, its target, and perhaps how to fit it.
CASES = {
    "SVC": (m.SVC(probability=True, class_weight={"low": 2}), "frame", "labels"),
    "SVC-sparse": (m.SVC(kernel="linear"), "sparse", "two"),
    "SVC-precomputed": (m.SVC(kernel="precomputed"), "precomputed", "labels"),
    "SVC-chi2": (m.SVC(kernel=k.Chi2() + k.AdditiveChi2()), "positive", "two"),
    "NuSVC": (m.NuSVC(nu=0.3, probability=True), "single", "two"),
    "SVR": (m.SVR(kernel=EVERY_LEAF), "dense", "values"),
    "NuSVR": (m.NuSVR(kernel="poly"), "sparse", "values"),
    "OneClassSVM": (m.OneClassSVM(nu=0.2), "dense", "none"),
    "SVCCV": (m.SVCCV(Cs=[1, 9], gammas=2, cv=StratifiedKFold(3)), "dense", "labels"),
    "SVRCV": (m.SVRCV(Cs=2, gammas=1, epsilons=2, scoring="r2"), "dense", "values"),
    "MKLClassifier": (m.MKLClassifier([k.RBF(), "linear"]), "frame", "labels"),
    "MKLRegressor": (m.MKLRegressor(method="align"), "dense", "values"),
    "KernelRidge": (m.KernelRidge([0.1, 1], kernel="rbf", fit_intercept=True), "dense", "columns"),
    "KernelRidge-primal": (m.KernelRidge(1e-9), "dense", "values"),
    "KernelRidgeClassifier": (m.KernelRidgeClassifier(), "sparse", "labels"),
    "KernelRidgeCV": (m.KernelRidgeCV([0.1, 1], gammas=2), "dense", "values"),
    "Nystroem": (landmarks(), "dense", "none"),
    "Nystroem-kmeans": (landmarks(landmarks="kmeans", whiten=False), "sparse", "none"),
    "RandomFourierFeatures": (
        m.RandomFourierFeatures(n_components=7, random_state=0),
        "dense",
        "none",
    ),
    "RBFSampler": (m.RBFSampler(n_components=6, random_state=0), "single", "none"),
    "ExplicitFeatures": (m.ExplicitFeatures(k.RBF(gamma=[0.1, 0.2, 0.1])), "dense", "none"),
    "PolynomialCountSketch": (
        m.PolynomialCountSketch(coef0=1, n_components=8, random_state=0),
        "dense",
        "none",
    ),
    "LowRankRidge": (m.LowRankRidge(landmarks()), "frame", "columns"),
    "LowRankRidge-cg": (m.LowRankRidge(landmarks(), solver="cg"), "dense", "values"),
    "LowRankRidge-streamed": (
        m.LowRankRidge(FrozenEstimator(landmarks().fit(X)), standardize=True),
        *("dense", "values", streamed),
    ),
    "LowRankRidgeCV": (
        m.LowRankRidgeCV(m.RBFSampler(n_components=9, random_state=0), [0.1, 1], KFold(3)),
        *("dense", "values"),
    ),
    "LowRankSVC": (m.LowRankSVC(landmarks()), "dense", "labels"),
    "KernelLogisticRegression": (m.KernelLogisticRegression(10), "sparse", "labels"),
    "KernelLogisticRegression-primal": (m.KernelLogisticRegression(kernel="poly"), "dense", "two"),
    "LowRankLogisticRegression": (m.LowRankLogisticRegression(landmarks()), "frame", "labels"),
    "KernelQuantileRegressor": (m.KernelQuantileRegressor([0.9, 0.1]), "dense", "values"),
    "KernelQuantileRegressor-offset": (
        m.KernelQuantileRegressor(kernel="linear"),
        "offset",
        "values",
    ),
    "KernelPCA": (m.KernelPCA(2, kernel="rbf", fit_inverse_transform=True), "dense", "none"),
    "KernelPCA-linear": (m.KernelPCA(), "dense", "none"),
    "KernelKMeans-linear": (m.KernelKMeans(3, kernel="linear", random_state=0), "sparse", "none"),
    "KernelKMeans": (m.KernelKMeans(3, random_state=0), "dense", "none"),
    "KernelNeighborsClassifier": (m.KernelNeighborsClassifier(3), "sparse", "labels"),
    "KernelNeighborsRegressor": (m.KernelNeighborsRegressor(weights="distance"), "dense", "values"),
    "KernelPerceptron": (m.KernelPerceptron(average=True), "dense", "labels"),
    "GPRegressor": (m.GPRegressor(optimize=False), "dense", "values"),
    "GPRegressor-learnt": (m.GPRegressor(1 * k.Laplacian(), random_state=0), "dense", "values"),
    "GPRegressor-sparse": (
        m.GPRegressor(n_inducing=9, optimize=False, random_state=0),
        *("dense", "columns"),
    ),
    "GPClassifier": (m.GPClassifier(1 * k.RBF(), random_state=0), "sparse", "labels"),
    "GPClassifier-vecchia": (m.GPClassifier(optimize=False, solver="vecchia"), "dense", "two"),
    "SVR-offset": (m.SVR(kernel=k.Linear() + k.RBF()), "offset", "values"),
    "KernelRidge-offset": (m.KernelRidge(kernel="poly", degree=2), "offset", "values"),
    "LowRankRidge-offset": (m.LowRankRidge(landmarks(kernel="linear")), "offset", "values"),
    "ExplicitFeatures-offset": (m.ExplicitFeatures(), "offset", "none"),
    "KernelPerceptron-offset": (m.KernelPerceptron(kernel="linear"), "offset", "two"),
    "GPRegressor-polynomial": (
        m.GPRegressor(k.Polynomial(degree=2), optimize=False),
        *("dense", "values"),
    ),
    "GPRegressor-ridge": (m.GPRegressor(optimize=False, solver="ridge"), "dense", "values"),
    "GPRegressor-vecchia": (m.GPRegressor(optimize=False, solver="vecchia"), "sparse", "columns"),
    "GPRegressor-updated": (m.GPRegressor(optimize=False), "sparse", "columns", updated),
    "SVR-tanimoto": (m.SVR(kernel=k.Tanimoto()), "sparse", "values"),
    "SVR-transformed": (m.SVR(kernel=TRANSFORMED + NETWORKS), "dense", "values"),
    "RandomFourierFeatures-warped": (
        m.RandomFourierFeatures(TRANSFORMED, n_components=6, random_state=0),
        "dense",
        "none",
    ),
    "KernelLearner": (
        m.KernelLearner(mix=True, additive=True, max_iter=3, random_state=0),
        *("dense", "values"),
    ),
    "KernelLearner-rfm": (m.KernelLearner("rfm", random_state=0), "sparse", "labels"),
    "AutoClassifier": (m.AutoClassifier(**HURRIED), "dense", "labels"),
    "AutoClassifier-copies": (m.AutoClassifier(**HURRIED), "dense", "two", with_copies),
    "AutoRegressor": (m.AutoRegressor(**HURRIED), "dense", "values"),
    "AutoRegressor-blocks": (m.AutoRegressor(**HURRIED), "dense", "values", on_many_rows),
    "AutoRegressor-copies": (m.AutoRegressor(**HURRIED), "dense", "values", with_copies),
    "Table-classes": (m.AutoClassifier(categorical=["shop"], random_state=0), "raw", "labels"),
    "Table-values": (
        m.AutoRegressor(random_state=0, encoder=m.TableEncoder(ignore=["clock"], max_levels=4)),
        *("raw", "values"),
    ),
    "NuSVC-strings": (
        m.NuSVC(
            nu=0.3, kernel=k.Spectrum(length=1, alphabet="a\0é\ud83d\ude00😀") + k.Subsequence()
        ),
        *("strings", "labels"),
    ),
    "NuSVR-sequences": (
        m.NuSVR(
            kernel=(k.Spectrum(length=2).normalized() + k.WeightedDegree(degree=2)).on("text")
            + k.GlobalAlignment().on("trace") * k.RBF().on("a")
        ),
        *("sequences", "values"),
    ),
    "command-strings": (
        TableClassifier(
            StringEncoder("text", ["text", "label"], "label"),
            SignClassifier(m.LowRankRidge(landmarks(kernel=k.Spectrum(length=1)))),
        ),
        *("strings", "labels"),
    ),
    "SVR-foreign": (m.SVR(kernel=Matern(nu=3.5)), "dense", "values"),
    "SVC-libsvm": (m.SVC(probability=True), "dense", "two", through_libsvm),
    "command-classes": (TableClassifier(ENCODER, m.SVC(probability=True)), "table", "labels"),
    "command-signs": (
        TableClassifier(SparseEncoder(), SignClassifier(m.LowRankRidge(landmarks()))),
        *("dense", "two"),
    ),
    "command-values": (TableRegressor(SparseEncoder("minmax"), m.SVR()), "sparse", "values"),
    "command-outliers": (TableOutlierDetector(ENCODER, m.OneClassSVM()), "table", "none"),
    "command-auto": (
        TableRegressor(None, m.AutoRegressor(**HURRIED, encoder=ENCODER), False),
        *("table", "values"),
    ),
    "Compressed-votes": (m.SVC(probability=True), "frame", "labels", compressed),
    "Compressed-highest": (m.KernelRidgeClassifier(), "sparse", "two", compressed),
    "Compressed-softmax": (m.KernelLogisticRegression(), "dense", "two", compressed),
    "Compressed-quantiles": (
        m.KernelQuantileRegressor([0.05, 0.95]),
        "dense",
        "values",
        compressed,
    ),
    "Compressed-inliers": (m.OneClassSVM(), "dense", "none", compressed),
    "Compressed-pipeline": (m.AutoRegressor(**HURRIED), "dense", "values", compressed),
    "TableEncoder": (m.TableEncoder(ignore=["c"], max_levels=4), "raw", "labels"),
    "Pipeline-table": (make_pipeline(m.TableEncoder(), m.SVR()), "raw", "values"),
    "Pipeline-columns": (make_pipeline(columns(), m.SVC()), "table", "labels"),
    "Pipeline-logistic": (
        make_pipeline(MaxAbsScaler(), landmarks(), LogisticRegression()),
        *("sparse", "labels"),
    ),
    "Pipeline-target": (
        TransformedTargetRegressor(
            make_pipeline(MinMaxScaler(), landmarks(), Ridge()), transformer=StandardScaler()
        ),
        *("frame", "values"),
    ),
}


ESTIMATORS = [
    kind
    for kind in (getattr(m, name) for name in m.__all__)
    if isinstance(kind, type) and issubclass(kind, RowEstimator)
]


# These take gaps, text and dates as they are, and no sparse matrix.
TAKE_RAW_TABLES = m.AutoClassifier, m.AutoRegressor
# These learn from random batches and from left-out rows, so a weight is not the same as copies.
LEARN_KERNELS = (*TAKE_RAW_TABLES, m.KernelLearner)


def target_name(model):
    takes_values = is_regressor(model) or isinstance(model, m.KernelLearner)
    return "labels" if is_classifier(model) else "values" if takes_values else "none"


def default_case(kind):
    model = kind(random_state=0) if "random_state" in kind().get_params() else kind()
    return model, "dense", target_name(model)


# An estimator that has no case above is tested with its defaults.
CASES |= {kind.__name__: default_case(kind) for kind in ESTIMATORS if kind.__name__ not in CASES}

OWN_CASES = [
    name for name in CASES if not name.startswith(("Pipeline", "command", "Table", "Compressed"))
]


def fitted(name):
    prototype, form, target, *special = CASES[name]
    fit = special[0] if special else lambda model, X, y: model.fit(X, y)
    return fit(clone(prototype), FORMS[form](X), TARGETS[target])


def answers(model, name):
    return answers_to(model, FORMS[CASES[name][1]](QUERIES))


def uses(model, methods=METHODS):
    """Return those of the methods that the model has. A learner answers through its kernel."""
    if isinstance(model, m.KernelLearner):
        check_is_fitted(model)
        return {"kernel": lambda rows: model.kernel_(rows, np.eye(model.n_features_in_))}
    intervals = ["predict_interval"] if isinstance(model, m.AutoRegressor) else []
    return {each: getattr(model, each) for each in (*methods, *intervals) if hasattr(model, each)}


def answers_to(model, queries):
    found = {name: use(queries) for name, use in uses(model).items()}
    if isinstance(model, m.GPRegressor):
        found["deviation"] = model.predict(queries, return_std=True)[1]
    if getattr(model, "fit_inverse_transform", False):
        found["inverse"] = model.inverse_transform(found["transform"])
    return {key: each.astype(str) if each.dtype == object else each for key, each in found.items()}


def all_answers():
    return {
        f"{name}.{method}": found
        for name in OWN_CASES
        for method, found in answers(fitted(name), name).items()
    }


def as_bytes(model):
    stream = io.BytesIO()
    m.save(model, stream)
    return stream.getvalue()


def reloaded(model):
    return m.load(io.BytesIO(as_bytes(model)))


def write_fixtures(folder, names):
    """Write into a new folder, because released files are never written again."""
    known = {path.stem for path in FIXTURES.glob(f"format-{folder.name.split('-')[1]}*/*.mercer")}
    folder.mkdir(parents=True)
    expected, own = {}, {}
    for name in names or [name for name in CASES if name not in known]:
        model = fitted(name)
        expected |= {f"{name}.{method}": each for method, each in answers(model, name).items()}
        m.save(model, folder / f"{name}.mercer")
        if b"sklearn" not in pickle.dumps(model):
            own[name] = model
    np.savez(folder / "answers.npz", **expected)
    (folder / "models.pickle").write_bytes(pickle.dumps(own, protocol=4))


if __name__ == "__main__":
    write_fixtures(FIXTURES / f"format-{sys.argv[1]}", sys.argv[2:])
