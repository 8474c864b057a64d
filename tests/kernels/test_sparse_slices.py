"""Cutting sparse tensors and joining them."""

import itertools

import numpy as np

from harness import ALL_DTYPES, NUMBERS, values

DENSE_SHAPES = [(9,), (7, 4), (5, 2, 3), (3, 0)]
ONE = [[1, 1]], [1.0], [2, 2]


def sparse(rng, dtype, shape):
    indices = rng.permutation(np.argwhere(rng.random(shape) < 0.5))
    return indices, values(rng, dtype, len(indices)), np.int64(shape)


def test_slice(g, rng):
    for dtype, shape in zip(ALL_DTYPES * 2, itertools.cycle(DENSE_SHAPES)):
        start, size = rng.integers(-1, 3, len(shape)), rng.integers(0, 8, len(shape))
        g.check("SparseSlice", *sparse(rng, dtype, shape), start, size)
    g.check("SparseSlice", *ONE, [5, 0], [1, 2**63 - 1])
    for start, size in [([0], [1, 1]), ([0, 0], [1]), ([0, 0], [-1, 1]), ([[0, 0]], [1, 1])]:
        g.check("SparseSlice", *ONE, start, size, fails=True)
    g.check("SparseSlice", [[0]], [1.0, 2.0], [2], [0], [1], fails=True)


def test_slice_grad(g, rng):
    for dtype, shape in zip(NUMBERS, itertools.cycle(DENSE_SHAPES)):
        whole, start = sparse(rng, dtype, shape), np.ones(len(shape), np.int64)
        indices = whole[0][(whole[0] >= start).all(axis=1)] - start
        g.check("SparseSliceGrad", values(rng, dtype, len(indices)), whole[0], start, indices)
    g.check("SparseSliceGrad", [1.0], [[1]], [0], [[2]], fails="INTERNAL")
    g.check("SparseSliceGrad", [1.0, 2.0], [[1]], [0], [[1]], fails=True)
    g.check("SparseSliceGrad", [1.0], [[1]], [0, 0], [[1]], fails=True)
    g.check("SparseSliceGrad", [1.0], [[1]], [0], [[1, 1]], fails=True)


def concat(g, parts, axis, **options):
    g.check("SparseConcat", *map(list, zip(*parts)), concat_dim=axis, **options)


def test_concat(g, rng):
    for dtype, shape in zip(ALL_DTYPES, itertools.cycle(DENSE_SHAPES)):
        axis, shape, parts = int(rng.integers(-len(shape), len(shape))), list(shape), []
        for shape[axis] in [2, 0, 3]:
            parts.append(sparse(rng, dtype, shape))
        concat(g, parts, axis)
    concat(g, [ONE, ONE], 2, fails=True)
    concat(g, [ONE, ([[0, 0]], [1.0], [2, 3])], 0, fails=True)
    concat(g, [ONE, ([[0]], [1.0], [2])], 1, fails=True)
    concat(g, [ONE, ([[0, 0]], [1.0], [2**62, 2])], 0, fails="INTERNAL")
    concat(g, [([[0]], [1.0], [2**62])] * 2, 0, fails=True, daemon_only=True)


def test_split(g, rng):
    for dtype, shape in zip(ALL_DTYPES, itertools.cycle(DENSE_SHAPES)):
        for count in [1, 2, 3]:
            g.check("SparseSplit", 0, *sparse(rng, dtype, shape), num_split=count)
    g.check("SparseSplit", -1, *sparse(rng, np.float32, (3, 11)), num_split=4)
    for axis, count in [(2, 1), (-3, 1), ([0], 1), (0, 3)]:
        g.check("SparseSplit", axis, *ONE, num_split=count, fails=True)
    g.check("SparseSplit", 0, [[2]], [1.0], [2], num_split=2, fails=True)
