"""Segment reductions, and the product of a sparse and a dense matrix."""

import itertools

import numpy as np
import pytest

from harness import FLOATS, INDICES, NUMBERS, REALS, bfloat16, values

DATA = np.arange(6, dtype=np.float32).reshape(3, 2)
NONE = np.zeros(0, np.int32)
VERBS = ["Sum", "Prod", "Min", "Max"]
SPARSE_VERBS = ["Sum", "Mean", "SqrtN"]

# Sums of 16-bit floats depend on their order and on how often they are rounded.
LOOSE = {np.float16: dict(rtol=1e-2, atol=2e-2), bfloat16: dict(rtol=5e-2, atol=0.15),
         np.float32: dict(atol=1e-5)}


def sorted_ids(rng, count, dtype=np.int32):
    return np.sort(values(rng, dtype, count, 1, 8))


@pytest.mark.parametrize("verb", VERBS + ["Mean"])
def test_sorted(g, rng, verb):
    for at, dtype in enumerate(NUMBERS):
        g.run([g.op(f"Segment{verb}", values(rng, dtype, shape, -3, 4),
                    sorted_ids(rng, shape[0], INDICES[at % 2]))
               for shape in [(9,), (11, 19), (4, 2, 3), (0, 2), (3, 0)]], **LOOSE.get(dtype, {}))
    for ids in [[0, 2, 1], [-1, 0, 0], [0, 0], [[0, 0, 0]], 0]:
        g.check(f"Segment{verb}", DATA, ids, fails="INVALID_ARGUMENT")
    g.check(f"Segment{verb}", 1.0, [0], fails="INVALID_ARGUMENT")
    for last in [2**50, 2**63 - 1]:
        g.check(f"Segment{verb}", DATA, np.int64([0, 0, last]), fails=True, daemon_only=True)


def test_mean_of_more_rows_than_the_dtype_can_count(g):
    data = np.zeros(256, np.int8)
    assert g.check("SegmentMean", data, data.astype(np.int32), daemon_only=True)[0] == [0]


@pytest.mark.parametrize("verb", VERBS)
def test_unsorted(g, rng, verb):
    op = f"UnsortedSegment{verb}"
    for at, dtype in enumerate(NUMBERS):
        g.run([g.op(op, values(rng, dtype, shape),
                    values(rng, INDICES[at % 2], shape[:rank], -1, 5), np.int64(7))
               for shape, rank in [((9,), 1), ((11, 19), 1), ((4, 2, 3), 2), ((3,), 0), ((0, 2), 1),
                                   ((3, 0), 1)]], **LOOSE.get(dtype, {}))
    g.check(op, values(rng, np.float32, (12, 35), special=True), np.int16([0, 1, 2] * 4), 4)
    for ids, segments in [([0, 1, 2], 2), ([0, 0], 2), ([0, 0, 0], -1), ([0, 0, 0], [2]),
                          ([0, 0, 0], 0), ([[[0]] * 2] * 3, 1)]:
        g.check(op, DATA, ids, segments, fails="INVALID_ARGUMENT")


def test_large_unsorted_sum(g, rng):
    g.check("UnsortedSegmentSum", values(rng, np.float32, (8192, 64)),
            values(rng, np.int32, 8192, -1, 3000), 3000, exact=True)


@pytest.mark.parametrize("shape", [(1,), (40,), (300, 19), (9, 2, 3), (5, 0), (0, 4)])
def test_sum_by_the_ids_of_unique(g, rng, shape):
    """The daemon sums in place when nothing else holds the rows, as here after Neg."""
    rows = values(rng, np.float32, shape, special=True)
    ids = g.op("Unique", values(rng, np.int64, shape[0], 0, 2 * shape[0] + 1))
    segments, shared = g.op("Size", ids[0]), g.op("Neg", rows)
    g.run([g.op("UnsortedSegmentSum", g.op("Neg", rows), ids[1], segments),
           g.op("UnsortedSegmentSum", g.op("Neg", rows), ids[1], shape[0] + 1),
           g.op("UnsortedSegmentSum", shared, ids[1], segments), shared], exact=True)


@pytest.mark.parametrize("verb", VERBS)
def test_sorted_with_a_count(g, rng, verb):
    """Stock runs these only under XLA, as the unsorted ops."""
    data, ids = values(rng, np.float32, (11, 5)), sorted_ids(rng, 11)
    [expected] = g.check(f"UnsortedSegment{verb}", data, ids, 10)
    [actual] = g.check(f"Segment{verb}V2", data, ids, 10, daemon_only=True)
    assert np.array_equal(actual, expected)


@pytest.mark.parametrize("verb", SPARSE_VERBS)
def test_sparse(g, rng, verb):
    op = f"SparseSegment{verb}"
    for at, dtype in enumerate(REALS):
        for shape, count in [((6,), 9), ((6, 19), 23), ((6, 2, 3), 1), ((6, 2), 0)]:
            inputs = (values(rng, dtype, shape), values(rng, INDICES[at % 2], count, 0, 6),
                      sorted_ids(rng, count, INDICES[at // 2 % 2]))
            g.run(g.op(op, *inputs), g.op(op + "WithNumSegments", *inputs, 10),
                  **LOOSE.get(dtype, {}))
    for indices, ids in [([3], [0]), ([-1], [0]), ([0, 0], [1, 0]), ([0], [-1]), ([0], [0, 0]),
                         ([[0]], [0]), ([0], 0)]:
        g.check(op, DATA, indices, ids, fails="INVALID_ARGUMENT")
    for segments in [2, -1, [3]]:
        g.check(op + "WithNumSegments", DATA, [0], [2], segments, fails="INVALID_ARGUMENT")
    g.check(op, 1.0, [0], [0], fails="INVALID_ARGUMENT", daemon_only=True)


def test_short_floats_are_summed_as_floats(g):
    zeros = np.zeros(1024, np.int32)
    assert g.check("SparseSegmentSum", np.ones((1, 2), bfloat16), zeros, zeros)[0][0, 0] == 1024


@pytest.mark.parametrize("form", ["Grad", "GradV2"])
@pytest.mark.parametrize("verb", SPARSE_VERBS)
def test_sparse_gradient(g, rng, verb, form):
    op = f"SparseSegment{verb}{form}"
    for at, dtype in enumerate(FLOATS):
        for shape, count in [((8,), 9), ((8, 19), 23), ((9, 2, 3), 1)]:
            g.check(op, values(rng, dtype, shape), values(rng, INDICES[at % 2], count, 0, 12),
                    sorted_ids(rng, count, INDICES[at // 2]), 12, **LOOSE.get(dtype, {}))
    for indices, ids, rows in [([4], [0], 4), ([-1], [0], 4), ([0], [3], 4), ([0], [-1], 4),
                               ([0], [0, 0], 4), ([0], [0], [4]), ([0], [0], -1)]:
        g.check(op, DATA, indices, ids, rows, fails="INVALID_ARGUMENT", daemon_only=rows == -1)
    # Stock leaves this output uninitialised.
    assert not g.check(op, DATA, NONE, NONE, 4, daemon_only=True)[0].any()


def test_sparse_times_dense(g, rng):
    op = "SparseTensorDenseMatMul"
    sizes = [(4, 6, 3, 9), (5, 3, 35, 7), (2, 3, 4, 0), (2, 3, 0, 1)]
    for dtype, adjoint_a, adjoint_b in itertools.product(NUMBERS, [False, True], [False, True]):
        products = []
        for rows, inner, columns, count in sizes:
            shape = (inner, rows) if adjoint_a else (rows, inner)
            indices = np.stack([values(rng, INDICES[adjoint_b], count, 0, n) for n in shape], -1)
            dense = values(rng, dtype, (columns, inner) if adjoint_b else (inner, columns), -2, 2)
            products.append(g.op(op, indices, values(rng, dtype, count, -2, 2), shape, dense,
                                 adjoint_a=adjoint_a, adjoint_b=adjoint_b))
        g.run(products, **LOOSE.get(dtype, {}))
    for indices, shape in [([[2, 0]], [2, 3]), ([[0, 3]], [2, 3]), ([[0, -1]], [2, 3]),
                           ([[0, 0]], [2, 4]), ([[0, 0]], [2, 3, 1]),
                           ([[0, 0]] * 2, [2, 3]), ([0, 0], [2, 3])]:
        g.check(op, indices, [1.0], shape, DATA, fails="INVALID_ARGUMENT")
    g.check(op, [[0, 0]], [1.0], [-2, 3], DATA, fails="INVALID_ARGUMENT", daemon_only=True)
