"""The streamed models' two products, against NumPy, at sizes around the edges of their tiles."""

import numpy as np
import pytest

from mercer._engine.native import core
from oracles import assert_close

pytestmark = [
    pytest.mark.every_isa,
    pytest.mark.parametrize("rows", [1, 5, 49, 256, 530]),
    pytest.mark.parametrize("width", [1, 5, 6, 31, 33, 129, 300]),
]


def test_outer_products(rows, width, rng):
    Z, origin, scales = (
        rng.normal(size=(rows, width + 2)),
        rng.normal(size=width + 2),
        rng.random(rows),
    )
    start = rng.normal(size=(width + 2, width + 2))
    one, two = start.copy(), start.copy()
    for sums, threads in ((one, 1), (two, 2)):
        core.add_outer_products(sums, Z[:, :width], Z[:, width:], origin, scales, -1, threads)
    scaled = scales[:, None] * (Z - origin)
    assert_close(one, start - np.tril(scaled.T @ scaled), 1e-13)
    np.testing.assert_array_equal(one, two)


def test_a_triangular_product(rows, width, rng):
    block, square = rng.normal(size=(rows, width)), rng.normal(size=(width, width))
    expected = block @ np.triu(square)
    core.multiply_by_upper(block, square, 2)
    assert_close(block, expected, 1e-13)
