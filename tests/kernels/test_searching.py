"""Ops that find, rank and count elements."""

import itertools

import numpy as np
import pytest

from harness import ALL_DTYPES, INDICES, NUMBERS, REALS, STRING, assert_same, shapes, values


def repeating(rng, dtype, shape):
    pool = values(rng, dtype, 9, special=True)
    return pool[rng.integers(0, len(pool), shape)]


def without_nan(x):
    return np.where(x == x, x, np.ones_like(x))


@pytest.mark.parametrize("op", ["Unique", "UniqueWithCounts"])
def test_unique(g, rng, op):
    for dtype, out_idx in zip(ALL_DTYPES, itertools.cycle(INDICES)):
        g.check(op, repeating(rng, dtype, 40), out_idx=out_idx, exact=True)
    for count, spread in [(0, 1), (1, 1), (8192, 3000), (8192, 2**62)]:
        g.check(op, rng.integers(-spread, spread, count))
    g.check(op, np.float32([-0.0, np.nan, 0.0, np.nan, 1]), exact=True)
    g.check(op, np.int64([2**63 - 1, -2**63, 2**63 - 1]))
    g.check(op, 1, fails=True)
    g.check(op, [[1]], fails=True)


@pytest.mark.parametrize("op", ["UniqueV2", "UniqueWithCountsV2"])
def test_unique_along_an_axis(g, rng, op):
    for dtype, axis in itertools.product([np.float32, np.int64, np.uint8, STRING], [0, 1, -1]):
        x = np.take(repeating(rng, dtype, (3, 3, 3)), rng.integers(0, 3, 8), axis)
        g.check(op, x, [axis], exact=True)
    for shape, axis in [((5,), []), ((5,), [0]), ((6, 1), [0]), ((0, 2), [0]), ((3, 0), [0])]:
        g.check(op, values(rng, np.int32, shape, 0, 3), np.int64(axis))
    for axis in [[2], [0, 1], [], 0]:
        g.check(op, [[1]], np.int32(axis), fails=True)


def test_list_diff(g, rng):
    for dtype, out_idx in zip(REALS + [STRING], itertools.cycle(INDICES)):
        x = repeating(rng, dtype, 30)
        g.check("ListDiff", x, x[:4], out_idx=out_idx, exact=True)
    for x, y in [([], [1]), ([1, 1], []), ([1], [1])]:
        g.check("ListDiff", np.int64(x), np.int64(y))
    g.check("ListDiff", [[1]], [1], fails=True)
    g.check("ListDiff", [1], 1, fails=True)


def test_where(g, rng):
    for shape in shapes(rng, min_rank=1):
        g.check("Where", values(rng, np.bool_, shape))
    # Stock takes neither float16 nor a scalar.
    for x in [values(rng, dtype, (4, 9), -1, 2, special=True) for dtype in NUMBERS] + [np.array(1)]:
        found, = g.check("Where", x, daemon_only=x.dtype == np.float16 or x.ndim == 0)
        assert_same(np.argwhere(x != 0), found)


def test_top_k(g, rng):
    for dtype in REALS:
        g.check("TopKV2", without_nan(repeating(rng, dtype, (3, 20))), 7)
    for shape, k in [((1,), 1), ((67,), 67), ((2, 3, 9), 1), ((2, 5), 0), ((0, 5), 2), ((2, 0), 0),
                     ((90, 1000), 33)]:
        g.check("TopKV2", values(rng, np.int32, shape), k)
    x = values(rng, np.float32, (2, 30))
    g.check("TopKV2", x, np.int64(4), index_type=np.int64)
    g.check("TopKV2", x, np.int16(4), index_type=np.int16)
    g.check("TopKV2", x, 9, sorted=False, compare=lambda stock, ours: all(
        np.array_equal(np.sort(a), np.sort(b)) for a, b in zip(stock, ours)))
    for x, k in [(1.0, 1), ([1.0], 2), ([1.0], -1), ([1.0], [1])]:
        g.check("TopKV2", x, k, fails=True)


def test_first_version_of_top_k(g, rng):
    """Stock no longer runs it."""
    x = values(rng, np.float32, (2, 30))
    for want, got in zip(g.check("TopKV2", x, 4), g.check("TopK", x, k=4, daemon_only=True)):
        assert_same(want, got, exact=True)


def test_top_k_ranks_nan_first(g):
    _, indices = g.check("TopKV2", np.float32([1, np.nan, np.inf, -np.nan]), 3, daemon_only=True)
    assert indices.tolist() == [1, 3, 2]


def test_nth_element(g, rng):
    for dtype, reverse in itertools.product(REALS, [False, True]):
        x = without_nan(values(rng, dtype, (3, 11), special=True))
        g.check("NthElement", x, int(rng.integers(0, 11)), reverse=reverse)
    g.check("NthElement", [3.0], 0)
    g.check("NthElement", np.zeros((0, 3)), 1)
    for x, n in [(1.0, 0), ([1.0], 1), ([1.0], -1), ([1.0], [0])]:
        g.check("NthElement", x, n, fails=True)


@pytest.mark.parametrize("op", ["LowerBound", "UpperBound"])
def test_bounds(g, rng, op):
    for dtype, out_type in zip(REALS, itertools.cycle(INDICES)):
        x = repeating(rng, dtype, (3, 30))
        g.check(op, np.sort(without_nan(x[:, :13])), x[:, 13:], out_type=out_type)
    for length, count in [(0, 3), (3, 0), (1, 1)]:
        g.check(op, np.zeros((2, length)), np.ones((2, count)))
    g.check(op, [[1], [2]], [[1]], fails=True)
    g.check(op, [1], [1], fails=True)


def test_bucketize(g, rng):
    for dtype, shape in itertools.product(INDICES + [np.float32, np.float64], [(), (0,), (7, 9)]):
        g.check("Bucketize", values(rng, dtype, shape, -4, 4, special=True),
                boundaries=[-2.0, 0.0, 0.0, 0.1, 3.0])
    g.check("Bucketize", [2**25 - 1], boundaries=[2.0**25])
    g.check("Bucketize", [1.0], boundaries=[])
    g.check("Bucketize", [1.0], boundaries=[2.0, 1.0], fails=True)


def test_bincount(g, rng):
    for dtype, weighted in itertools.product(NUMBERS, [False, True]):
        weights = values(rng, dtype, (3, 5) if weighted else 0)
        g.check("Bincount", values(rng, np.int32, (3, 5), 0, 12), 9, weights)
    none = np.float32([])
    for x, size in [([], 3), ([1], 0), (1, 2)]:
        g.check("Bincount", np.int32(x), size, none)
    for x, size in [([-1], 2), ([1], -1), ([1], [2])]:
        g.check("Bincount", x, size, none, fails=True)
    g.check("Bincount", [1], 2, [1.0, 2.0], fails=True)


def test_dense_bincount(g, rng):
    for shape, dtype, binary in itertools.product([(0,), (20,), (3, 9), (2, 0)], INDICES,
                                                  [False, True]):
        x = values(rng, dtype, shape, 0, 9)
        for weights in [np.int32([]), values(rng, np.float32, shape)]:
            g.check("DenseBincount", x, dtype(7), weights, binary_output=binary)
    for x, size in [([-1], 2), ([[-1]], 2), ([1], -1), ([[[1]]], 2)]:
        g.check("DenseBincount", x, size, np.float32([]), fails=True)
    g.check("DenseBincount", [[1, 2]], 3, [1.0, 2.0], fails=True)


def test_histogram_fixed_width(g, rng):
    for dtype, out in zip(REALS, itertools.cycle(INDICES)):
        x = values(rng, dtype, (9, 11), -3, 15)
        g.check("HistogramFixedWidth", x, np.array([0, 12], dtype), 5, dtype=out)
    g.check("HistogramFixedWidth", np.float32([-np.inf, np.inf, 1, 2, 3]), [1.0, 3.0], 4)
    g.check("HistogramFixedWidth", np.float32([]), [1.0, 3.0], 1)
    for x, value_range, bins in [([np.nan], [0, 1], 2), ([1], [1, 1], 2), ([1], [0, 1], 0),
                                 ([1], [0], 2), ([1], [0, 1], [2])]:
        g.check("HistogramFixedWidth", np.float32(x), np.float32(value_range), bins, fails=True)
