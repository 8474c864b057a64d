"""What it means for two tensors to agree."""

import numpy as np

from .tensors import Opaque, bfloat16

# (rtol, atol). Dtypes that are not here must be equal.
TOLERANCES = {
    np.dtype(np.float16): (2e-3, 2e-3), np.dtype(bfloat16): (1.6e-2, 1.6e-2),
    np.dtype(np.float32): (1e-5, 1e-6), np.dtype(np.complex64): (1e-5, 1e-5),
    np.dtype(np.float64): (1e-12, 1e-13), np.dtype(np.complex128): (1e-12, 1e-12),
}


def _agreement(expected, actual, rtol, atol, exact):
    if expected.dtype not in TOLERANCES:
        return expected == actual
    default_rtol, default_atol = TOLERANCES[expected.dtype]
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    expected, actual = expected.astype(wide), actual.astype(wide)
    if not exact:
        return np.isclose(actual, expected, default_rtol if rtol is None else rtol,
                          default_atol if atol is None else atol, equal_nan=True)
    same_sign = np.signbit(expected.real) == np.signbit(actual.real)
    return (expected == actual) & same_sign | np.isnan(expected) & np.isnan(actual)


def assert_same(expected, actual, rtol=None, atol=None, exact=False, what="the tensor"):
    """Dtype, shape and values agree. `exact` also tells 0.0 from -0.0."""
    __tracebackhide__ = True
    if (expected.dtype, expected.shape) != (actual.dtype, actual.shape):
        raise AssertionError(f"{what} is {actual.dtype}{list(actual.shape)}, "
                             f"but stock gives {expected.dtype}{list(expected.shape)}")
    if isinstance(expected, Opaque):
        return
    want, got = expected.ravel(), actual.ravel()
    with np.errstate(all="ignore"):
        wrong = np.flatnonzero(~_agreement(want, got, rtol, atol, exact))
    if wrong.size:
        lines = [f"  element {at}: stock {want[at]!r}, daemon {got[at]!r}" for at in wrong[:6]]
        raise AssertionError(f"{what} differs in {wrong.size} of {want.size} elements "
                             f"({expected.dtype}{list(expected.shape)})\n" + "\n".join(lines))
