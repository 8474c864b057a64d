"""Counting the values in each row, where the input or the result is sparse or ragged."""

import itertools

import numpy as np

from harness import INDICES, NUMBERS

NONE = np.float32([])
LENGTHS = [{}, {"minlength": 9}, {"maxlength": 3}, {"minlength": 9, "maxlength": 0}]


def weightings(rng, dtype, shape):
    """(weights, binary_output)"""
    weights = rng.integers(1, 4, shape).astype(dtype)
    return [(weights, False), (weights, True), (np.array([], dtype), False)]


def layouts(rng):
    """(dtype of the weights, indices, values, dense shape, splits)"""
    for dtype, index, shape in zip(NUMBERS * 2, itertools.cycle(INDICES),
                                   itertools.cycle([(12,), (4, 6), (3, 2, 4), (2, 0), (5, 5)])):
        indices = np.argwhere(rng.random(shape) < 0.7)
        splits = np.searchsorted(indices[:, 0], np.arange(shape[0] + 1))
        found = rng.integers(0, 6, len(indices)).astype(index)
        yield dtype, indices, found, np.int64(shape), splits


def test_bincount(g, rng):
    for dtype, indices, found, shape, splits in layouts(rng):
        size = found.dtype.type(4)
        for weights, binary in weightings(rng, dtype, found.shape):
            g.check("SparseBincount", indices, found, shape, size, weights, binary_output=binary)
            g.check("RaggedBincount", splits, found, size, weights, binary_output=binary)
    g.check("SparseBincount", [[0, 0]], [-1], [1, 1], 2, NONE, fails=True, daemon_only=True)
    g.check("RaggedBincount", [0, 2], [1, 0], 2, [[1.0, 2.0]])
    g.check("SparseBincount", [[0]], [-1], [1], 2, NONE, fails=True)
    g.check("SparseBincount", [[1, 0]], [1], [1, 1], 2, NONE, fails=True)
    g.check("RaggedBincount", [0], np.int32([]), 2, NONE)
    for splits, found, size in [([], [1], 2), ([1, 1], [1], 2), ([0, 2], [1], 2), ([0, 1], [-1], 2),
                                ([0, 1], [1], -1), ([0, 1], [1], [2])]:
        g.check("RaggedBincount", np.int64(splits), found, size, NONE, fails=True)
    g.check("RaggedBincount", [0, 9, 1], [1], 2, NONE, fails=True, daemon_only=True)
    g.check("RaggedBincount", [0, 2], [1, 1], 2, [1.0], fails=True, daemon_only=True)


def test_sparse_output(g, rng):
    for (dtype, indices, found, shape, splits), lengths in zip(layouts(rng),
                                                               itertools.cycle(LENGTHS)):
        if dtype not in (np.int32, np.int64, np.float32, np.float64):
            dtype = np.float32
        for weights, binary in weightings(rng, dtype, found.shape):
            attributes = {"binary_output": binary, **lengths}
            g.check("SparseCountSparseOutput", indices, found, shape, weights, **attributes)
            g.check("RaggedCountSparseOutput", splits, found, weights, **attributes)
        dense = rng.integers(0, 6, shape[:2]).astype(found.dtype)
        for weights, binary in weightings(rng, dtype, dense.shape):
            g.check("DenseCountSparseOutput", dense, weights, binary_output=binary, **lengths)
    g.check("DenseCountSparseOutput", np.int64([2**60, 1, 2**60]), NONE, binary_output=False)


def test_bad_sparse_output(g):
    bad = {"binary_output": False, "fails": True}
    for dense in [1, [[[1]]], [-1], np.zeros((0, 2), np.int32)]:
        g.check("DenseCountSparseOutput", dense, NONE, **bad)
    g.check("DenseCountSparseOutput", [1, 2], [1.0], **bad)
    g.check("DenseCountSparseOutput", np.int64([2**63 - 1]), NONE, **bad, daemon_only=True)
    g.check("SparseCountSparseOutput", [[2, 0]], [1], [2, 2], NONE, **bad)
    g.check("SparseCountSparseOutput", [[0, 0]], [1, 2], [2, 2], NONE, **bad)
    g.check("RaggedCountSparseOutput", [0], np.int32([]), NONE, **bad)
