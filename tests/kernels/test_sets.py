"""Unions, intersections, differences and sizes of sets."""

import itertools

import numpy as np

from harness import INTEGERS, STRING, values

OPERATIONS = ["a-b", "b-a", "intersection", "union", "UNION"]
SETS = [(4,), (2, 3), (0,), (1,)]


def members(rng, dtype, shape):
    """Few enough distinct values that sets overlap and repeat."""
    return values(rng, dtype, 5)[rng.integers(0, 5, shape)]


def sparse(rng, dense):
    chosen = rng.random(dense.shape) < 0.6
    return np.argwhere(chosen), dense[chosen], np.int64(dense.shape)


def test_operations(g, rng):
    for dtype, operation, sets in zip([*INTEGERS, STRING] * 3, itertools.cycle(OPERATIONS),
                                      itertools.cycle(SETS)):
        both = members(rng, dtype, sets + (9,))
        a, b = both[..., :4].copy(), both[..., 4:].copy()
        g.check("DenseToDenseSetOperation", a, b, set_operation=operation)
        g.check("DenseToSparseSetOperation", a, *sparse(rng, b), set_operation=operation)
        g.check("SparseToSparseSetOperation", *sparse(rng, a), *sparse(rng, b),
                set_operation=operation)
        g.check("SetSize", *sparse(rng, both))


def test_vast_arrays_of_sets(g):
    empty = g.empty(np.int32, [2**50, 0])
    *_, shape = g.check("DenseToDenseSetOperation", empty, empty, set_operation="union",
                        daemon_only=True)
    assert list(shape) == [2**50, 0]
    one = [[2**40, 3]], [7], [2**41, 5]
    g.check("SparseToSparseSetOperation", *one, *one, set_operation="intersection")


def test_bad_arguments(g):
    g.check("DenseToDenseSetOperation", [[1]], [[1]], set_operation="xor", fails=True)
    g.check("DenseToDenseSetOperation", [1], [1], set_operation="union", fails=True)
    g.check("DenseToDenseSetOperation", [[1]], [[1], [2]], set_operation="union", fails=True)
    for indices in [[[0, 1], [0, 0]], [[0, 1], [0, 1]], [[0, 0], [2, 0]], [[0, 0]], [0, 1]]:
        g.check("SetSize", indices, [1, 2], [2, 2], fails=True)
    g.check("SetSize", [[0, 1], [0, 0]], [1, 2], [2, 2], validate_indices=False)
    g.check("SetSize", [[0, 2]], [1], [2, 2], validate_indices=False, fails=True)
    g.check("SetSize", [[-1, 0]], [1], [2, 2], validate_indices=False, fails=True, daemon_only=True)
    g.check("SetSize", [[0, 0]], [1], [-2, 2], fails=True)
