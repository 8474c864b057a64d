"""Ops that make tensors: constants, ranges and diagonals."""

import itertools

import numpy as np
import pytest

from harness import ALL_DTYPES, FLOATS, INDICES, NUMBERS, assert_same, shapes, values

ALIGNMENTS = ["LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT"]


def test_fill(g, rng):
    for dtype in ALL_DTYPES:
        g.check("Fill", [3, 111], values(rng, dtype, ()), exact=True)
    for shape in shapes(rng) + [(700, 301), (0, 2**40)]:
        g.check("Fill", np.int64(shape), 1.5)
    g.check("Fill", 3, [1.5])
    for dims, value in [([-1], 1.0), ([[2]], 1.0), ([2], [1.0, 2.0]), ([2**40, 2**40], 1.0)]:
        g.check("Fill", np.int64(dims), value, fails=True)
    g.check("Fill", np.int64([2**50]), 1.0, fails="RESOURCE_EXHAUSTED", daemon_only=True)


@pytest.mark.parametrize("op", ["ZerosLike", "OnesLike", "DeepCopy"])
def test_like(g, rng, op):
    for dtype in ALL_DTYPES:
        g.check(op, values(rng, dtype, (3, 5), special=True), exact=True)
    for shape in [(), (3, 0), (1031,)]:
        g.check(op, values(rng, np.float32, shape), exact=True)


def test_empty(g):
    for dtype in ALL_DTYPES:
        g.check("Empty", [2, 3], dtype=dtype, init=True, exact=True)
    g.check("Empty", [2, 0], dtype=np.float32)
    g.check("Empty", [-2], dtype=np.float32, fails=True)
    g.check("Empty", 2, dtype=np.float32, fails=True)
    uninitialised, = g.check("Empty", [999], dtype=np.int32, daemon_only=True)
    assert not uninitialised.any()


def assert_spaced(got, start, step):
    """Stock's last bit depends on whether its build fuses this multiplication and addition."""
    assert_same(start + np.arange(len(got)).astype(got.dtype) * step, got, exact=True)


def test_range(g):
    for dtype in INDICES + FLOATS:
        for bounds in [(0, 10, 1), (3, 3, 1), (-7, 50, 9), (20, -3, -4), (0, 1, 100)]:
            g.check("Range", *(np.array(bound, dtype) for bound in bounds), exact=True)
        for bounds in [(0, 1, 0), (0, 1, -1), (1, 0, 1)]:
            g.check("Range", *(np.array(bound, dtype) for bound in bounds), fails=True)
    for dtype in FLOATS:
        for bounds in [(0, 1, 0.1), (0.3, 90, 0.7), (5, -2.2, -0.13)]:
            start, limit, delta = np.array(bounds, dtype)
            for got in g.check("Range", start, limit, delta) or []:
                assert_spaced(got, start, delta)
    g.check("Range", [1], [5], [2])
    g.check("Range", [1, 2], 5, 1, fails=True)
    g.check("Range", 0.0, np.inf, 1.0, fails=True)
    g.check("Range", 0.0, np.nan, 1.0, fails=True, daemon_only=True)


def test_range_across_all_integers(g):
    lowest, highest = np.int64(-2**63), np.int64(2**63 - 1)
    got, = g.check("Range", lowest, highest, np.int64(2**62), daemon_only=True)
    assert got.tolist() == [-2**63, -2**62, 0, 2**62]
    got, = g.check("Range", highest, lowest, lowest, daemon_only=True)
    assert got.tolist() == [2**63 - 1, -1]
    g.check("Range", lowest, highest, np.int64(1), fails=True, daemon_only=True)


def test_lin_space(g, rng):
    for dtype, count in itertools.product([np.float32, np.float64], [1, 2, 7, np.int64(100)]):
        start, stop = values(rng, dtype, 2)
        got, = g.check("LinSpace", start, stop, count)
        assert_spaced(got[:-1], start, (stop - start) / dtype(max(count - 1, 1)))
        assert got[-1] == (stop if count > 1 else start)
    g.check("LinSpace", 0.0, 1.0, 0, fails=True)
    g.check("LinSpace", [0.0], 1.0, 2, fails=True)


def test_one_hot(g, rng):
    for dtype in ALL_DTYPES:
        g.check("OneHot", [0, 2, -1, 3], 3, values(rng, dtype, ()), values(rng, dtype, ()))
    for shape, dtype in zip([(), (0,), (5,), (2, 3, 4)], [np.uint8, np.int8] + INDICES):
        for axis in range(-1, len(shape) + 1):
            g.check("OneHot", values(rng, dtype, shape, -2, 7), 5, 1.0, -1.0, axis=axis)
    g.check("OneHot", [1, 2], 0, 1.0, 0.0)
    g.check("OneHot", [1], -1, 1.0, 0.0, fails=True)
    g.check("OneHot", [1], 2, [1.0], 0.0, fails=True)
    for axis in [-2, 2]:
        g.check("OneHot", [1], 2, 1.0, 0.0, axis=axis, fails=True)


def test_diag(g, rng):
    for dtype in NUMBERS:
        g.check("Diag", values(rng, dtype, 3))
        g.check("DiagPart", values(rng, dtype, (3, 3)))
    for shape in [(0,), (1,), (2, 3), (2, 1, 2)]:
        g.check("Diag", values(rng, np.float32, shape))
        g.check("DiagPart", values(rng, np.float32, shape * 2))
    g.check("Diag", 1.0, fails=True)
    for shape in [(3,), (2, 3), (2, 2, 2)]:
        g.check("DiagPart", values(rng, np.float32, shape), fails=True)


def test_main_diagonal_of_matrices(g, rng):
    cases = [(dtype, (2, 3, 4)) for dtype in ALL_DTYPES]
    cases += [(np.float32, shape) for shape in [(1, 1), (5, 2), (0, 3), (0, 2, 2), (2, 3, 4, 4)]]
    for dtype, shape in cases:
        matrices = values(rng, dtype, shape)
        diagonals = values(rng, dtype, shape[:-2] + (min(shape[-2:]),))
        g.run(g.op("MatrixDiag", diagonals), g.op("MatrixDiagPart", matrices),
              g.op("MatrixSetDiag", matrices, diagonals))
    g.check("MatrixDiag", 1.0, fails=True)
    g.check("MatrixDiagPart", [1.0], fails=True)
    g.check("MatrixSetDiag", np.eye(2), np.ones(3), fails=True)


@pytest.mark.parametrize("version, attrs", [("V2", {}), ("V3", {})] + [
    ("V3", dict(align=align)) for align in ALIGNMENTS])
def test_bands_of_matrices(g, rng, version, attrs):
    for _ in range(12):
        rows, columns = rng.integers(1, 6, 2).tolist()
        k = np.sort(rng.integers(1 - rows, columns, 2)).astype(np.int32)
        matrices = values(rng, np.float32, (2, rows, columns))
        packed, = g.check("MatrixDiagPart" + version, matrices, k, 9.0, **attrs)
        sizes = [(rows, columns), (-1, -1), (rows + 5, -1), (-1, columns + 5)]
        g.run(g.op("MatrixSetDiag" + version, -matrices, packed, k, **attrs),
              *(g.op("MatrixDiag" + version, packed, k, *size, 7.0, **attrs) for size in sizes))


def test_bad_bands(g):
    matrix = np.ones((3, 4), np.float32)
    for k in [4, -3, [1, 0], [0, 1, 2], [], [[0]]]:
        g.check("MatrixDiagPartV3", matrix, np.int32(k), 0.0, fails=True)
        g.check("MatrixSetDiagV3", matrix, [1.0], np.int32(k), fails=True)
    for k, rows, columns in [([0, 1], -1, -1), (0, 3, 4), (0, 5, 5), (0, -2, 4)]:
        g.check("MatrixDiagV3", matrix, k, rows, columns, 0.0, fails=True)
    g.check("MatrixDiagV3", [1.0], [0, 1], -1, -1, 0.0, fails=True, daemon_only=True)
    g.check("MatrixDiagV3", matrix, 0, -1, -1, np.float32([]), fails=True, daemon_only=True)
    g.check("MatrixDiagPartV3", matrix, 0, 0.0, align="UP", fails=True)


def test_a_billion_empty_diagonals(g):
    got, = g.check("MatrixDiagV3", g.empty(np.float32, [2**31 - 2, 0]), [2, 2**31 - 1], -1, -1, 7.0,
                   daemon_only=True)
    assert got.tolist() == [[7, 7], [7, 7]]


def test_matrix_band_part(g, rng):
    for dtype in ALL_DTYPES:
        g.check("MatrixBandPart", values(rng, dtype, (3, 4)), np.int64(1), np.int64(0))
    for shape in [(2, 6, 3), (3, 6), (0, 3, 3)]:
        x = g.const(values(rng, np.float32, shape))
        g.run(*(g.op("MatrixBandPart", x, np.int32(below), np.int32(above))
                for below, above in itertools.product([-1, 0, 1, 3], repeat=2)))
    g.check("MatrixBandPart", np.eye(2), np.int64(3), np.int64(0), fails=True)
    g.check("MatrixBandPart", np.eye(2), np.int64(0), np.int64(3), fails=True)
    g.check("MatrixBandPart", np.ones(2), np.int64(0), np.int64(0), fails=True)
