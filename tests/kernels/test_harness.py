"""The harness notices when the servers disagree. PerServer gives each a different input."""

import numpy as np
import pytest

from harness import PerServer


@pytest.mark.parametrize("stock, daemon, options, complaint", [
    (1.0, 1.001, {}, "differs in 1 of 1"),
    (1.0, np.nan, {}, "differs"),
    (0.0, -0.0, dict(exact=True), "differs"),
    (2**60, 2**60 + 1, {}, "differs"),
    (b"a", b"a\0", {}, "differs"),
    ([1], [[1]], {}, r"is int32\[1, 1\]"),
    (1, 1, dict(fails=True), "should fail"),
    (1, 1, dict(compare=lambda stock, daemon: False), "stock gives"),
])
def test_different_values(g, stock, daemon, options, complaint):
    g.check("Identity", PerServer(stock, stock), exact=True)
    with pytest.raises(AssertionError, match=complaint):
        g.check("Identity", PerServer(stock, daemon), **options)


def test_different_outcomes(g):
    g.check("Reshape", [1, 2], [3], fails="INVALID_ARGUMENT")
    for shape, options, complaint in [(PerServer([2], [3]), dict(may_fail=True), "stock gives OK"),
                                      ([3], {}, "should succeed"),
                                      ([3], dict(fails="NOT_FOUND"), "should fail with")]:
        with pytest.raises(AssertionError, match=complaint):
            g.check("Reshape", [1, 2], shape, **options)


def test_a_dtype_without_a_kernel_counts_for_nothing(g):
    assert g.check("Sqrt", np.int32(4)) is None and g.compared == 0
    assert g.check("Sqrt", np.float32(4)) == [2] and g.compared == 1
