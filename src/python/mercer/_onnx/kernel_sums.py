"""The weighted sums of kernel values in an expansion.

Far from the origin, a kernel such as the arc-cosine has huge values that are nearly equal. Their
sum then cancels, and the order of its terms decides the leading digits of the answer.
"""

import numpy as np

from mercer._estimators.expansion import Expansion
from mercer._onnx.elementary import grouped_sums, sum_in_order
from mercer._onnx.graph import Tensor, hstack
from mercer._onnx.programs import centres_of, kernel_values
from mercer._onnx.spaces import matrix
from mercer._support.arrays import take_rows

# Up to this many outputs, one product with all centres is quicker than one for each group.
_FEW_OUTPUTS = 16

# This is kSumGroupRows of src/cpp/simd/block_sizes.h.
_SUM_GROUP = 12

# A sum cancels if its rounding may exceed this share of its range on a sample of the centres.
_HARMLESS, _SAMPLE = 1e-8, 16


def kernel_sums(f: Expansion, X: Tensor) -> Tensor:
    """Return the function's values from its centres, even if it also has linear weights."""
    centres, (ends, outputs) = centres_of(X.graph, f.kernel, f.centres), f.groups
    if not f.coef.size:
        return X.for_each_row(f.intercept)
    K = kernel_values(f.kernel, X, centres)
    if _cancels(f):
        return _in_the_engines_order(f, K) + f.intercept
    if len(f.intercept) <= _FEW_OUTPUTS or len(ends) == 1:
        return K.dots(matrix(X.graph, f.coef_by_output())) + f.intercept
    starts = np.append(0, ends[:-1])
    runs = zip(starts[starts < ends], ends[starts < ends], strict=True)
    terms = hstack([K.columns(start, end) @ f.coef[start:end] for start, end in runs])
    return grouped_sums(terms, outputs[starts < ends].ravel(), len(f.intercept)) + f.intercept


def _cancels(f: Expansion) -> bool:
    count = len(f.coef)
    sample = take_rows(f.centres, np.arange(0, count, -(-count // _SAMPLE)))
    terms = f._largest_coef_sum * float(np.abs(f.kernel._self_values(sample, 1)).max())
    values = f(sample, 1)  # Rows are compared with each other, and so are several outputs.
    spread = min(np.ptp(values, axis).max() for axis in range(min(len(f.intercept), 2)))
    return bool(np.finfo(np.float64).eps * terms > _HARMLESS * spread)


def _in_the_engines_order(f: Expansion, K: Tensor) -> Tensor:
    """Sum each short run of centres, and then add the runs up one by one. This is slower."""
    ends, outputs = f.groups
    cuts = np.union1d(np.arange(0, len(f.coef), _SUM_GROUP), ends)
    places = cuts[:-1, None] + np.arange(np.diff(cuts).max())
    is_own = places < cuts[1:, None]
    places = np.where(is_own, places, 0)
    # A Transpose must not feed the MatMul: ONNX Runtime 1.22 would fuse them, in float32 only.
    weights = K.like((f.coef[places] * is_own[..., None]).transpose(0, 2, 1))
    terms = weights.op("MatMul", K.T.take(places)).op("Flatten", axis=2).T
    fed = outputs[np.searchsorted(ends, cuts[:-1], "right")].ravel()
    return grouped_sums(terms, fed, len(f.intercept), sum_in_order)
