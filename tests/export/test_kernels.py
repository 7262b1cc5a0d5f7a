"""Every kernel is found by its export, and either agrees with its graph or states why not."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse, special

import mercer
from mercer import kernels as k
from mercer._engine.transforms import Transform
from mercer._onnx import elementary
from mercer._onnx.graph import Graph
from mercer._onnx.profiles import PROFILES
from mercer._onnx.spaces import TRANSFORMS
from mercer.kernels._leaves import LeafKernel
from onnx_runs import check_export, run, session_of
from saved_models import WARP

EXPORTED = [each for each in map(vars(k).get, k.__all__) if issubclass(each, k.Kernel)]
LEAVES = [kind() for kind in EXPORTED if issubclass(kind, LeafKernel)]
OF_VECTORS = [each for each in LEAVES if each._row_kind == "vectors"]
SCALES = [0.5, 1, 2, 3, 0.7, 1.5]
MIX = np.sin(np.arange(30.0)).reshape(6, 5)

ROUGH = [
    k.Matern(nu=0.5, length_scale=SCALES),
    k.PoweredExponential(exponent=0.1),
    k.PoweredExponential(exponent=0.1).after(MIX),
    k.Laplacian(gamma=SCALES),
    k.NeuralTangent(depth=3, bias=0.5),
]
KERNELS = [
    *OF_VECTORS,
    *ROUGH,
    k.RBF(gamma=SCALES) + 0.1 * k.Linear(),
    k.Matern(nu=2.5) * k.Periodic(periodicity=0.3).on([0]),
    k.RationalQuadratic(alpha=1e9),
    k.Polynomial(degree=1.5, gamma=0.01, coef0=9),
    k.Polynomial(degree=0),
    k.ArcCosine(depth=40).normalized(),
    (k.Polynomial(degree=2) + k.Linear().on([0])).normalized() ** 3,
    k.Laplacian() ** 0.3,
    (k.Matern().after(WARP) + k.Linear().after(WARP)).on([-1, 0]),
    k.Cosine().after(MIX),
]


def similarities(kernel, centres):
    """Return a model whose outputs are the kernel's values."""
    count = centres.shape[0]
    return mercer.Nystroem(kernel, n_components=count, landmarks=centres, whiten=False).fit(centres)


@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_values_at_new_rows_and_at_the_centres(rng, kernel, offset):
    rows = rng.uniform(size=(50, 6)) + offset
    check_export(similarities(kernel, rows[:30]), rows, 1e-8)


@pytest.mark.parametrize("kernel", OF_VECTORS, ids=repr)
def test_rows_of_zeros(rng, kernel):
    rows = rng.uniform(size=(20, 6)) * (np.arange(20) % 5 > 0)[:, None]
    check_export(similarities(kernel, rows[:12]), rows, 1e-10)


@pytest.mark.parametrize("kernel", [*ROUGH, k.RBF(), k.Periodic()], ids=repr)
def test_close_pairs_far_from_the_centre(rng, kernel):
    rows = rng.normal(size=(400, 6)) + 1e5 * rng.choice([-1, 0, 1], (400, 1))
    check_export(similarities(kernel, rows[:300]), np.vstack([rows, -rows[:20]]), 1e-8)


@pytest.mark.parametrize(
    "kernel",
    [*OF_VECTORS, k.Matern(nu=0.5), k.RBF(gamma=[0.1, 0.2] * 15_000)],
    ids=lambda kernel: repr(kernel)[:40],
)
def test_sparse_centres_stay_sparse(rng, kernel):
    rows = rng.uniform(size=(50, 30_000))
    rows *= (rng.uniform(size=rows.shape) < rng.uniform(0, 2e-3, (50, 1))) & (rows[:, :1] > 0.1)
    rows[:, 7] = rng.uniform(size=50) + (1e6 if kernel._gamma_metric == "squared_l2" else 0)
    model = similarities(kernel, sparse.csr_array(rows[:40]))
    check_export(model, rows, 1e-9)
    assert mercer.to_onnx(model).ByteSize() < rows.nbytes / 10


@pytest.mark.parametrize("kernel", [x for x in LEAVES if x not in OF_VECTORS], ids=repr)
def test_strings_and_series_are_refused(kernel):
    texts = ["kernel", "colonel", "onion", "unions"]
    rows = texts if kernel._row_kind == "strings" else [np.arange(len(x)) / 2 for x in texts]
    for model in (mercer.SVC(kernel=2 * kernel), mercer.Nystroem(kernel, n_components=3)):
        with pytest.raises(ValueError, match="compares strings or series"):
            mercer.to_onnx(model.fit(rows, [0, 0, 1, 1]))


def test_a_fingerprint_takes_a_byte_for_each_bit(rng):
    rows = rng.uniform(size=(50, 1024)) < 0.1
    model = similarities(k.Tanimoto(), rows)
    check_export(model, rows.astype(np.float64), 1e-15)
    assert mercer.to_onnx(model).ByteSize() < 1.1 * rows.size


def test_every_kind_of_kernel_is_tried():
    tried = {type(part) for kernel in KERNELS for part in kernel._walk()}
    refused = {type(each) for each in LEAVES if each not in OF_VECTORS}
    assert set(EXPORTED) - tried - refused == {k.Kernel, k.Custom}


def test_every_profile_and_transform_has_a_rule():
    folder = Path(__file__).parents[2] / "src" / "cpp" / "kernel" / "profiles"
    lines = re.findall(r"kName = .*", "".join(x.read_text("utf-8") for x in folder.iterdir()))
    assert set(re.findall(r'"(\w+)"', "".join(lines))) == PROFILES.keys()
    assert set(Transform.__subclasses__()) == TRANSFORMS.keys()


@pytest.mark.parametrize(
    ("name", "oracle", "points"),
    [
        ("arcsin", np.arcsin, np.geomspace(1e-60, 0.5**0.5, 500)),
        ("log1p", np.log1p, np.geomspace(1e-300, 1e300, 500)),
        ("log_ndtr", special.log_ndtr, 1 - np.geomspace(1e-3, 1e5, 500)),
    ],
    ids=["arcsin", "log1p", "log_ndtr"],
)
def test_elementary_functions_keep_their_digits(name, oracle, points):
    graph = Graph()
    values = getattr(elementary, name)(graph.input("X", np.float64, (None, 1), []))
    found = run(session_of(graph.model({"values": values})), points[:, None])["values"]
    np.testing.assert_allclose(found[:, 0], oracle(points), 1e-12)
