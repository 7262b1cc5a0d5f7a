"""What the SVMs need as a job grows."""

import numpy as np
import pytest

from mercer import SVC, MKLClassifier
from samples import output_of, peak


@pytest.mark.linux("needs a cap on the address space")
def test_nothing_allocates_by_the_width_of_sparse_rows():
    code = """
        import resource
        import numpy as np
        from scipy import sparse
        import mercer
        from mercer.kernels import RBF, Linear

        def answers(width):
            columns = [0, width - 1, 1, width - 1, 0, width - 1, 2, width - 1]
            X = sparse.csr_array((np.arange(1.0, 9), columns, np.arange(0, 9, 2)), (4, width))
            models = [mercer.MKLRegressor([Linear(), RBF()], method="align")]
            for name in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"):
                models += [getattr(mercer, name)(kernel=k) for k in ("linear", Linear() + RBF())]
            for model in models:
                model.set_params(n_jobs=1).fit(X, [0, 1, 0, 1])
                yield getattr(model, "decision_function", model.predict)(X)

        narrow = list(answers(4))
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 10**9, used + 10**9))
        print(np.allclose(list(answers(2**31 - 1)), narrow, atol=1e-2))
    """
    assert output_of(code).strip() == "True"


@pytest.mark.parametrize("probability", [False, True])
def test_scoring_holds_no_table_of_rows_by_pairs(probability, rng):
    X, y = rng.normal(size=(40, 2)), np.arange(40) % 20
    model = SVC(probability=probability).fit(X, y)
    queries, labels = rng.normal(size=(60_000, 2)), np.arange(60_000) % 20
    fewer = peak(lambda: model.score(queries[:30_000], labels[:30_000]))
    assert peak(lambda: model.score(queries, labels)) - fewer < 30_000 * 20 * 8 / 2


def test_alignment_holds_no_table_of_rows_by_classes(rng, monkeypatch):
    def stop(*_):
        raise InterruptedError

    def align():
        with pytest.raises(InterruptedError):
            MKLClassifier(["linear", "rbf"], method="align").fit(X, np.arange(3000) % 500)

    X = rng.normal(size=(3000, 2))
    monkeypatch.setattr(SVC, "fit", stop)
    assert peak(align) < 3000 * 500 * 8 / 4


def test_too_many_classes_are_refused_before_any_kernel_value():
    def kernel(A, B):
        raise AssertionError

    X, y = np.arange(6147.0)[:, None], np.arange(6147) // 3
    for model in (SVC(kernel=kernel), MKLClassifier([kernel], method="align")):
        with pytest.raises(ValueError, match="2,049 classes"):
            model.fit(X, y)
