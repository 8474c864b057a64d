"""Reductions, scans, and ops on rows of class scores."""

import itertools
import math

import numpy as np
import pytest

from harness import FLOATS, INDICES, INTEGERS, NUMBERS, REALS, bfloat16, values

REDUCTIONS = ["Sum", "Mean", "Prod", "Max", "Min", "EuclideanNorm"]
# Stock keeps running totals in 16 bits, and we in 64.
ROUNDED_OFTEN = {np.float16: dict(rtol=1e-2, atol=1e-2), bfloat16: dict(rtol=6e-2, atol=6e-2),
                 np.float32: dict(atol=1e-5)}


def subsets(rank):
    return [np.int32(axes) for count in range(rank + 1)
            for axes in itertools.combinations(range(rank), count)]


@pytest.mark.parametrize("op", REDUCTIONS)
def test_reduction_in_every_dtype(g, rng, op):
    limit = 4 if op == "EuclideanNorm" else None
    for dtype in NUMBERS:
        for shape in [(3, 5), (2, 0)]:
            x = g.const(values(rng, dtype, shape, limit and -limit, limit))
            g.run([g.op(op, x, axes) for axes in subsets(2)], **ROUNDED_OFTEN.get(dtype, {}))
    for dtype in FLOATS:
        g.check(op, np.array([[1, np.nan, 2], [np.inf, 1, -np.inf], [np.nan, 0, 1]], dtype), 1)


@pytest.mark.parametrize("op, dtype", [("Sum", np.float64), ("Max", np.int16), ("All", bool),
                                       ("Any", bool)])
def test_reduction_along_any_axes(g, rng, op, dtype):
    for shape in [(), (1,), (2, 3, 2, 19), (3, 1, 2, 1, 2), (2, 0, 3)]:
        x = g.const(values(rng, dtype, shape))
        for keep in [False, True]:
            g.run([g.op(op, x, axes, keep_dims=keep) for axes in subsets(len(shape))])
    x = values(rng, dtype, (2, 3))
    g.check(op, x, np.int64([-1]))
    for axes in [[2], [-3], [0, -2]]:
        g.check(op, x, axes, fails=True)


def test_reductions_large_enough_for_threads(g, rng):
    x = g.const(values(rng, np.int32, (3, 70, 2100), special=True))
    g.run([g.op(op, x, axes) for op in ["Sum", "Min"] for axes in subsets(3)[1:]])


def test_integer_mean_does_not_overflow(g):
    for dtype in [np.int8, np.uint8, np.int32]:
        g.check("Mean", np.full(300, np.iinfo(dtype).max, dtype), 0)


def test_long_sums_are_accurate(g, rng):
    x = values(rng, np.float32, (500_000, 2), 1, 2)
    node = g.const(x)
    whole, columns = g.run(g.op("Sum", node, [0, 1]), g.op("Sum", node, 0), daemon_only=True)
    assert whole == np.float32(math.fsum(x.ravel()))
    assert list(columns) == [np.float32(math.fsum(column)) for column in x.T]


def test_huge_empty_tensors_take_no_time(g):
    empty = g.empty(np.float32, [2**28, 0, 2**28])
    outputs = g.run(g.op("Sum", empty, [0, 1, 2]), g.op("Sum", empty, [0, 2]),
                    g.op("Cumsum", empty, 1), g.op("ArgMax", empty, 0),
                    g.op("Softmax", g.empty(np.float32, [2**50, 0])), daemon_only=True)
    assert [output.size for output in outputs] == [1, 0, 0, 0, 0]
    g.check("Sum", empty, 1, fails="RESOURCE_EXHAUSTED", daemon_only=True)


def test_l2_loss(g, rng):
    for dtype, shape in itertools.product(FLOATS, [(), (0,), (3, 7)]):
        g.check("L2Loss", values(rng, dtype, shape), **ROUNDED_OFTEN.get(dtype, {}))
    g.check("L2Loss", values(rng, np.float64, 50_001))


@pytest.mark.parametrize("op", ["ArgMax", "ArgMin"])
def test_position_of_an_extreme(g, rng, op):
    for dtype in REALS + [bool]:
        x = g.const(values(rng, dtype, (3, 5, 70), special=dtype in INTEGERS))
        g.run([g.op(op, x, axis) for axis in [0, 1, -1]])
    g.check(op, np.float32([[np.nan, 1, 2], [1, np.nan, 0], [np.nan] * 3]), 1)
    g.check(op, [1, 3, 3, 1], np.int64(0), output_type=np.int32)
    g.check(op, np.ones((0, 3)), 1)
    for x, axis in [(np.ones((0, 3)), 0), (np.ones(3), 1), (np.ones(()), 0)]:
        g.check(op, x, axis, fails=True)


@pytest.mark.parametrize("op", ["Cumsum", "Cumprod", "CumulativeLogsumexp"])
def test_scan(g, rng, op):
    for dtype in NUMBERS:
        g.check(op, values(rng, dtype, (3, 4)), 1, **ROUNDED_OFTEN.get(dtype, {}))
    for shape in [(9,), (3, 4, 70), (2, 0)]:
        x = g.const(values(rng, np.float64, shape))
        g.run([g.op(op, g.op("Neg", x), axis, exclusive=exclusive, reverse=reverse)
               for axis in range(-1, len(shape))
               for exclusive, reverse in itertools.product([False, True], repeat=2)])
    g.check(op, [-np.inf, -np.inf, 1, np.inf], 0)
    for axis in [1, [0]]:
        g.check(op, np.ones(3), axis, fails=True)


def test_log_sum_of_infinities_is_infinite(g):
    """Stock gives NaN from the second on."""
    sums, = g.check("CumulativeLogsumexp", [np.inf, np.inf], 0, daemon_only=True)
    assert list(sums) == [np.inf, np.inf]


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
def test_softmax(g, rng, op):
    for dtype, shape in itertools.product(FLOATS, [(5,), (2, 3, 19), (0, 3), (3, 0)]):
        g.check(op, values(rng, dtype, shape), **ROUNDED_OFTEN.get(dtype, {}))
    g.check(op, values(rng, np.float32, (300, 400)))
    g.check(op, np.float32([[1000, 999, -np.inf], [np.nan, 1, 2], [np.inf, 1, 2]]))
    g.check(op, 1.0, fails=True)


def test_cross_entropy(g, rng):
    op = "SoftmaxCrossEntropyWithLogits"
    for dtype in FLOATS:
        g.check(op, values(rng, dtype, (4, 9)), values(rng, dtype, (4, 9), 0, 0.25),
                **ROUNDED_OFTEN.get(dtype, {}))
    for logits, labels in [((4, 9), (9,)), ((1, 9), (4, 9)), ((4, 9), (4, 1)), ((0, 3), (0, 3))]:
        g.check(op, values(rng, np.float64, logits), values(rng, np.float64, labels, 0, 1))
    for logits, labels in [((4, 9), (4, 8)), ((9,), (9,)), ((2, 2, 2), (2, 2, 2))]:
        g.check(op, np.ones(logits), np.ones(labels), fails=True)


def test_sparse_cross_entropy(g, rng):
    op = "SparseSoftmaxCrossEntropyWithLogits"
    for dtype, index in itertools.product(FLOATS, INDICES):
        g.check(op, values(rng, dtype, (4, 9)), values(rng, index, 4, 0, 9),
                **ROUNDED_OFTEN.get(dtype, {}))
    g.check(op, np.ones((0, 3)), np.int32([]))
    g.check(op, np.float32([[1000, -np.inf, 0]]), [2])
    for shape, labels in [((2, 3), [0, 3]), ((2, 3), [-1, 0]), ((2, 3), [0]), ((2, 0), [0, 0]),
                          ((2,), [0, 0]), ((2, 3), [[0, 0]])]:
        g.check(op, np.ones(shape), labels, fails=True)


def test_in_top_k(g, rng):
    scores = np.round(values(rng, np.float32, (40, 6)))
    scores[0, 1], scores[1, 2] = np.nan, -np.inf
    for index, k in itertools.product(INDICES, [0, 1, 3, 9]):
        targets = values(rng, index, 40, -1, 7)
        g.check("InTopK", scores, targets, k=k)
        g.check("InTopKV2", scores, targets, index(k))
    g.check("InTopKV2", scores, [0], 1, fails=True)
    g.check("InTopKV2", scores[0], [0] * 6, 1, fails=True)
    g.check("InTopKV2", scores, [0] * 40, [1, 2], fails=True)
