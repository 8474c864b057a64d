"""SparseMatMul, whose factors are dense and may differ in dtype."""

import itertools

import numpy as np

from harness import bfloat16


def test_products(g, rng):
    for dtypes in itertools.product([np.float32, bfloat16], repeat=2):
        for left, right in itertools.product([False, True], repeat=2):
            a, b = (rng.integers(-2, 3, (5, 5)).astype(dtype) for dtype in dtypes)
            g.check("SparseMatMul", a, b, transpose_a=left, transpose_b=right, a_is_sparse=left,
                    b_is_sparse=True)


def test_shapes(g):
    for left, right, fails in [((2, 0), (0, 3), False), ((0, 2), (2, 3), False),
                               ((2, 3), (2, 3), True), ((1, 2, 2), (2, 2), True)]:
        g.check("SparseMatMul", np.ones(left, np.float32), np.ones(right, np.float32), fails=fails)
