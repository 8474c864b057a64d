"""Ops that fold some rows onto others: in-place updates, mirrored margins and joined segments."""

import numpy as np

from harness import NUMBERS, STRING, values


def test_inplace(g, rng):
    for op, dtypes in ("InplaceUpdate", NUMBERS + [np.bool_, STRING]), ("InplaceAdd", NUMBERS), (
            "InplaceSub", NUMBERS):
        for dtype in dtypes:
            g.check(op, values(rng, dtype, (4, 3)), [1, -1, 6, 1], values(rng, dtype, (4, 3)))
        g.check(op, np.ones((0, 2)), [0], np.ones((1, 2)))
        g.check(op, np.ones(3), np.int32([]), np.ones(0))
        for rows, shape in ([[0]], (1, 2)), ([0], (1, 3)), ([0], (2, 2)), ([0], (1,)):
            g.check(op, np.ones((3, 2)), rows, np.ones(shape), fails=True)
        g.check(op, 1.0, [0], 1.0, fails=True, daemon_only=True)


def test_mirror_gradient(g, rng):
    for mode in "REFLECT", "SYMMETRIC":
        for dtype in NUMBERS:
            padded = rng.integers(0, 9, (7, 2, 5)).astype(dtype)
            g.check("MirrorPadGrad", padded, [[2, 2], [0, 0], [0, 2]], mode=mode)
        g.check("MirrorPadGrad", 1.0, np.zeros((0, 2), np.int64), mode=mode)
        g.check("MirrorPadGrad", np.arange(6.0), [[2, 2]], mode=mode, fails=mode == "REFLECT")
        for margins in [[-1, 0]], [[3, 3]], [[4, 0]], [[1, 1, 1]], [[0, 0], [0, 0]]:
            g.check("MirrorPadGrad", np.ones(6), margins, mode=mode, fails=True)
        g.check("MirrorPadGrad", np.ones(0), [[0, 0]], mode=mode, fails=True)


def test_segment_join(g):
    words = [["", "a", "b"], ["c", "", "d"], ["e", "f", ""]]
    for ids in [2, 0, 2], [[0, 0, 1], [3, 1, 0], [0, 0, 0]]:
        g.check("UnsortedSegmentJoin", words, ids, 4, separator=", ")
    g.check("UnsortedSegmentJoin", g.empty(STRING, [0, 2]), np.int32([]), 3)
    for ids, count in ([0, 1, 2], 2), ([0, -1, 0], 2), ([0, 0], 2), (0, 2), ([[[0]]], 2), (
            [0, 0, 0], -1), ([0, 0, 0], [1]):
        g.check("UnsortedSegmentJoin", words, ids, count, fails=True)
