"""Ops that read shapes, change them or compute with them."""

import itertools

import numpy as np

from harness import ALL_DTYPES, INDICES, STRING, broadcast_pairs, shapes, values


def test_shape_size_and_rank(g, rng):
    for shape, out_type in itertools.product(shapes(rng), INDICES):
        x = g.const(values(rng, np.float32, shape))
        g.run(g.op("Shape", x, out_type=out_type), g.op("Size", x, out_type=out_type),
              g.op("Rank", x), g.op("ShapeN", [x, np.float32([1, 2])], out_type=out_type))
    g.check("Shape", values(rng, STRING, (2, 3)))


def test_shape_that_does_not_fit_int32(g):
    huge = g.empty(np.float32, [0, 2**40])
    g.check("Shape", huge, out_type=np.int64)
    g.check("Shape", huge, fails=True)
    g.check("ShapeN", [huge], fails=True)


def test_reshape(g, rng):
    for dtype in ALL_DTYPES:
        g.check("Reshape", values(rng, dtype, (2, 3, 4)), np.int64([4, -1]), exact=True)
    for before, after in [((), [1, 1]), ((1,), []), ((), [-1]), ((6,), [3, 2]), ((0, 3), [-1]),
                          ((0, 6), [0, -1, 2]), ((0, 6), [-1, 2]), ((0, 5), [0, -1, 2]),
                          ((0,), [0, -1]), ((2, 3), 6)]:
        g.check("Reshape", values(rng, np.float32, before), np.int32(after))
    for after in [[5], [-1, -1], [-1, 4], [-2, 3], [0, -1], [], [[2, 3]], [2**62, 2**62]]:
        g.check("Reshape", values(rng, np.float32, 6), np.int64(after), fails=True)


def test_expand_dims(g, rng):
    for shape in [(), (0,), (2, 3)]:
        x = values(rng, np.float32, shape)
        for axis in range(-len(shape) - 2, len(shape) + 2):
            g.check("ExpandDims", x, axis, fails=not -len(shape) - 1 <= axis <= len(shape))
    g.check("ExpandDims", values(rng, STRING, 3), np.int64([1]))
    g.check("ExpandDims", [1.0], [0, 1], fails=True)
    g.check("ExpandDims", np.ones([1] * 32, np.float32), 0, fails=True, daemon_only=True)


def test_squeeze(g, rng):
    x = values(rng, np.int16, (1, 2, 1, 3, 1))
    for axes in [[], [0], [-1, 2], [0, 0]]:
        g.check("Squeeze", x, squeeze_dims=axes)
    for axes in [[1], [5], [-6]]:
        g.check("Squeeze", x, squeeze_dims=axes, fails=True)
    g.check("Squeeze", 1.0)
    g.check("Squeeze", values(rng, STRING, (1, 0)))


def test_ensure_shape(g, rng):
    x = values(rng, np.float32, (2, 3))
    for shape in [None, [None, 3], [2, 3]]:
        g.check("EnsureShape", x, shape=shape)
    for shape in [[], [None], [3, None]]:
        g.check("EnsureShape", x, shape=shape, fails=True)


def test_bitcast(g, rng):
    dtypes = [np.uint8, np.int16, np.float32, np.int64, np.complex128]
    for source, target in itertools.product(dtypes, dtypes):
        last = max(np.dtype(target).itemsize // np.dtype(source).itemsize, 1)
        g.check("Bitcast", values(rng, source, (3, last)), type=target, exact=True)
    g.check("Bitcast", np.float32(1), type=np.uint8)
    g.check("Bitcast", np.zeros((0, 4), np.uint8), type=np.int32)
    g.check("Bitcast", np.uint8([1, 2, 3]), type=np.int32, fails=True)
    g.check("Bitcast", np.uint8(1), type=np.int32, fails=True, daemon_only=True)
    g.check("Bitcast", np.int64([1]), type=STRING, fails="NOT_FOUND", daemon_only=True)


def test_broadcast_args(g, rng):
    pairs = broadcast_pairs(rng, 8) + [((1, 3), (1, 3)), ((1, 3), (3,)), ((1,), ()), ((1, 1), (1,))]
    for op in ["BroadcastArgs", "BroadcastGradientArgs"]:
        for (a, b), dtype in zip(pairs, itertools.cycle(INDICES)):
            g.check(op, np.array(a, dtype), np.array(b, dtype))
        g.check(op, [2, 3], [2], fails=True)
        g.check(op, [0], [2], fails=True)
        g.check(op, 2, [2], fails=True)


def test_concat_offset(g):
    for dtype, axis in itertools.product(INDICES, [1, -2]):
        g.check("ConcatOffset", axis, [np.array([2, n, 5], dtype) for n in (3, 0, 7, 1)])
    g.check("ConcatOffset", 3, [[1, 2], [1, 2]], fails=True)
    g.check("ConcatOffset", 0, [[1, 2], [1, 3]], fails=True)
    g.check("ConcatOffset", 0, [[1, 2], [1]], fails=True)
    g.check("ConcatOffset", 0, [1, 1], fails=True)


def test_invert_permutation(g, rng):
    for dtype, count in itertools.product(INDICES, [0, 1, 33]):
        g.check("InvertPermutation", rng.permutation(count).astype(dtype))
    for x in [[0, 0], [0, 2], [-1, 0], [[0]], 0]:
        g.check("InvertPermutation", x, fails=True)


def test_unravel_index(g, rng):
    for dtype, shape in itertools.product(INDICES, [(), (1,), (9,)]):
        g.check("UnravelIndex", values(rng, dtype, shape, 0, 42), np.array([2, 7, 1, 3], dtype))
    for indices, dims in [([6], [2, 3]), ([0], [2, 0]), ([0], [-2, -3]), ([[0]], [2]), ([0], 2),
                          ([], [2])]:
        g.check("UnravelIndex", np.int32(indices), np.int32(dims), fails=True)
    g.check("UnravelIndex", [-1], [2, 3], fails=True, daemon_only=True)
