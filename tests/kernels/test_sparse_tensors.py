"""Ops on the indices, values and shape of a sparse tensor."""

import itertools

import numpy as np

from harness import ALL_DTYPES, INDICES, NUMBERS, values

DENSE_SHAPES = [(9,), (6, 4), (5, 2, 3), (3, 0)]


def samples(rng):
    """(indices, values, shape), with the indices in order."""
    for dtype, shape in zip(ALL_DTYPES, itertools.cycle(DENSE_SHAPES)):
        indices = np.argwhere(rng.random(shape) < 0.3)
        yield indices, values(rng, dtype, len(indices)), np.int64(shape)


def test_sparse_to_dense(g, rng):
    for (indices, entries, shape), dtype in zip(samples(rng), itertools.cycle(INDICES)):
        default = values(rng, entries.dtype, ())
        g.check("SparseToDense", indices.astype(dtype), shape.astype(dtype), entries, default)
    g.check("SparseToDense", 2, [4], 1.0, 0.0)
    g.check("SparseToDense", [0, 2], [4], 1.0, 0.0)
    g.check("SparseToDense", [2, 0, 2], [4], [1.0, 2.0, 3.0], 0.0, validate_indices=False)
    for indices in [[2, 0], [1, 1], [4], [-1], [[0, 0]], [[[0]]]]:
        g.check("SparseToDense", indices, [4], 1.0, 0.0, fails=True)
    g.check("SparseToDense", [[0, 2]], [2, 2], 1.0, 0.0, validate_indices=False, fails=True)
    g.check("SparseToDense", [0], [4], [1.0, 2.0], 0.0, fails=True)
    g.check("SparseToDense", [0], [4], 1.0, [0.0], fails=True)
    g.check("SparseToDense", [0], [-4], 1.0, 0.0, fails=True)


def test_sparse_reshape(g, rng):
    shape = np.int64([4, 3, 2])
    indices = np.argwhere(rng.random(shape) < 0.4)
    for after in [[24], [-1], [6, -1], [4, 3, 2], [2, 1, -1, 3]]:
        g.check("SparseReshape", indices, shape, after)
        g.check("SparseReshape", indices[:0], shape, after)
    g.check("SparseReshape", np.zeros((0, 2), np.int64), [0, 3], [-1, 1])
    for after in [[25], [-1, -1], [-1, 5], [0, -1], [-2, 12], [[24]]]:
        g.check("SparseReshape", indices, shape, after, fails=True)
    g.check("SparseReshape", [0], [3], [3], fails=True)
    g.check("SparseReshape", [[0]], [3, 2], [6], fails=True, daemon_only=True)
    g.check("SparseReshape", [[0, 0]], [0, 2], [2, 0], fails=True, daemon_only=True)


def test_sparse_reorder(g, rng):
    for indices, entries, shape in samples(rng):
        g.check("SparseReorder", rng.permutation(indices), entries, shape)
    g.check("SparseReorder", [0], [1.0], [3], fails=True)
    g.check("SparseReorder", [[0]], [1.0, 2.0], [3], fails=True)
    g.check("SparseReorder", [[0]], [1.0], [3, 3], fails=True)


def test_sparse_fill_empty_rows(g, rng):
    for indices, entries, shape in samples(rng):
        default = values(rng, entries.dtype, ())
        g.check("SparseFillEmptyRows", indices, entries, shape, default)
        g.check("SparseFillEmptyRows", rng.permutation(indices), entries, shape, default)
    g.check("SparseFillEmptyRows", np.zeros((0, 2), np.int64), np.float32([]), [0, 3], 1.0)
    for indices, entries, shape, default in [
            ([[2, 0]], [1.0], [2, 2], 0.0), ([[-1, 0]], [1.0], [2, 2], 0.0),
            ([[0, 0]], [1.0], [0, 2], 0.0), ([[0, 0]], [1.0, 2.0], [2, 2], 0.0),
            ([[0, 0]], [1.0], [2, 2], [0.0]), ([0], [1.0], [2], 0.0)]:
        g.check("SparseFillEmptyRows", indices, entries, shape, default, fails=True)
    g.check("SparseFillEmptyRows", [[0]], [1.0], [-2], 0.0, fails=True, daemon_only=True)


def test_sparse_fill_empty_rows_grad(g, rng):
    for dtype, count in zip(NUMBERS, itertools.cycle([0, 4, 7])):
        g.check("SparseFillEmptyRowsGrad", rng.permutation(7)[:count], values(rng, dtype, 7))
    for positions in [[2], [-1], [[0]]]:
        g.check("SparseFillEmptyRowsGrad", positions, [1.0, 2.0], fails=True)
