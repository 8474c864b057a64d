"""Element-wise arithmetic and reductions on sparse tensors."""

import itertools

import numpy as np
import pytest

from harness import FLOATS, INDICES, NUMBERS, REALS, values

DENSE_SHAPES = [(9,), (6, 4), (5, 2, 3), (3, 0), (2, 2, 2)]
ONE = [[1, 1]], [1.0], [2, 2]
OUTSIDE = [[2, 1]], [1.0], [2, 2]


def cases(dtypes):
    return zip(dtypes * 2, itertools.cycle(DENSE_SHAPES))


def sparse(rng, dtype, shape):
    """Small whole numbers, so that the order of a sum does not matter in any dtype."""
    indices = np.argwhere(rng.random(shape) < 0.5)
    return indices, rng.integers(-4, 5, len(indices)).astype(dtype), np.int64(shape)


def test_add_and_its_gradient(g, rng):
    for dtype, shape in cases(NUMBERS):
        a, b = sparse(rng, dtype, shape), sparse(rng, dtype, shape)
        for threshold in [0, 3]:
            total = g.check("SparseAdd", *a, *b, np.array(threshold, dtype).real)
            if total:
                g.check("SparseAddGrad", values(rng, dtype, len(total[0])), a[0], b[0], total[0])
    z = [[0], [1]], np.complex64([1 + 2j, 1j]), [2]
    g.check("SparseAdd", *z, *z, np.float32(4))
    g.check("SparseAdd", *ONE, *ONE, [0.0], fails=True)
    g.check("SparseAdd", *ONE, [[0, 0]], [1.0], [2, 3], 0.0, fails=True)
    g.check("SparseAdd", *ONE, [[0]], [1.0], [2], 0.0, fails=True)
    g.check("SparseAddGrad", [1.0, 2.0], [[0]], [[0]], [[0]], fails=True)
    g.check("SparseAddGrad", [1.0], [[0]], [[0, 0]], [[0]], fails=True)


@pytest.mark.parametrize("op", ["SparseSparseMaximum", "SparseSparseMinimum"])
def test_extremes(g, rng, op):
    for dtype, shape in cases(REALS):
        g.check(op, *sparse(rng, dtype, shape), *sparse(rng, dtype, shape))
    g.check(op, [[0], [1]], [np.nan, 1.0], [3], [[1], [2]], [np.nan, np.nan], [3])
    for other in [OUTSIDE, ([[0]], [1.0], [2]), ([[0, 0]], [1.0], [2, 3])]:
        g.check(op, *ONE, *other, fails=True)


def test_add_to_dense(g, rng):
    for (dtype, shape), index in zip(cases(NUMBERS), itertools.cycle(INDICES)):
        indices, entries, dims = sparse(rng, dtype, shape)
        g.check("SparseTensorDenseAdd", indices.astype(index), entries, dims.astype(index),
                values(rng, dtype, shape))
    dense = np.ones((2, 2), np.float32)
    g.check("SparseTensorDenseAdd", [[0, 1], [0, 1]], [1.0, 2.0], [2, 2], dense)
    g.check("SparseTensorDenseAdd", *OUTSIDE, dense, fails=True, message="invalid index")
    g.check("SparseTensorDenseAdd", *ONE, dense[:1], fails=True)
    g.check("SparseTensorDenseAdd", [[0, 1]], [1.0, 2.0], [2, 2], dense, fails=True)


@pytest.mark.parametrize("name", ["Add", "Mul", "Div"])
def test_with_dense(g, rng, name):
    op = "SparseDenseCwise" + name
    for dtype, shape in cases(REALS):
        for other in [shape, shape[1:], (1,) + shape[1:], ()]:
            g.check(op, *sparse(rng, dtype, shape), np.array(rng.integers(1, 4, other), dtype))
    g.check(op, *ONE, [0.0, 1.0])
    g.check(op, *ONE, [1.0, 0.0], fails=name == "Div")
    g.check(op, *OUTSIDE, 1.0, fails=True)
    for other in [(3,), (1, 2, 2)]:
        g.check(op, *ONE, np.ones(other, np.float32), fails=True)


@pytest.mark.parametrize("name", ["Sum", "Max", "SumSparse", "MaxSparse"])
def test_reductions(g, rng, name):
    op = "SparseReduce" + name
    for (dtype, shape), keep in zip(cases(NUMBERS), itertools.cycle([False, True, False])):
        indices, entries, dims = sparse(rng, dtype, shape)
        for axes in [0, [-1], [0, -1], []]:
            g.check(op, rng.permutation(indices), entries, dims, np.int32(axes), keep_dims=keep)
    for axes in [2, -3, [[0]]]:
        g.check(op, *ONE, axes, fails=True)
    g.check(op, *OUTSIDE, 1, fails=not name.endswith("Sparse"))
    g.check(op, [[0]], [1.0], [-1], 0, fails=True)


def test_softmax(g, rng):
    for dtype, shape in itertools.product(FLOATS, DENSE_SHAPES[1:]):
        indices, entries, dims = sparse(rng, dtype, shape)
        g.check("SparseSoftmax", rng.permutation(indices), entries, dims)
    g.check("SparseSoftmax", [[0, 0], [0, 1]], [1000.0, 999.0], [1, 2])
    g.check("SparseSoftmax", [[0]], [1.0], [2], fails=True)
    g.check("SparseSoftmax", [[0, 0]], [1.0, 2.0], [2, 2], fails=True)
