"""Ops that join, split, pad and rearrange tensors."""

import itertools

import numpy as np
import pytest

from harness import ALL_DTYPES, COMPLEX, INDICES, STRING, assert_same, random_shape, shapes, values

# One dtype of each element size, and a boxed one.
WIDTHS = [np.uint8, np.int16, np.float32, np.int64, np.complex128, STRING]


def samples(rng, min_rank=0):
    """Every dtype, and every kind of shape."""
    for dtype in ALL_DTYPES:
        yield values(rng, dtype, random_shape(rng, rng.integers(2, 5), smallest=2), special=True)
    for shape, dtype in zip(shapes(rng, 3, min_rank), itertools.cycle(WIDTHS)):
        yield values(rng, dtype, shape)
    yield values(rng, np.float32, (3, 150, 301))


def random_axis(rng, rank):
    return int(rng.integers(-rank, rank))


def test_concat(g, rng):
    for x in samples(rng, 1):
        axis = random_axis(rng, x.ndim)
        parts = [g.const(part) for part in np.split(x, sorted(rng.integers(0, 5, 2)), axis)]
        g.run(g.op("ConcatV2", parts, np.int64(axis)), g.op("Concat", axis, parts[::-1]),
              exact=True)
    g.check("ConcatV2", [[1], [2]], [0])
    for parts, axis in [([[1], [2]], 1), ([[1], [2]], -2), ([[1], [[2]]], 0), ([[1], [2]], [0, 0]),
                        ([[[1]], [[2, 3]]], 0), ([1, 2], 0)]:
        g.check("ConcatV2", parts, axis, fails=True)
    huge = g.empty(np.float32, [0, 2**58])
    g.check("ConcatV2", [huge] * 64, 1, fails=True, daemon_only=True)


def test_pack_and_unpack(g, rng):
    for x in samples(rng):
        parts = [x, values(rng, x.dtype, x.shape), x][:rng.integers(1, 4)]
        axis = random_axis(rng, x.ndim + 1)
        packed = g.op("Pack", parts, axis=axis)
        g.run(packed, g.op("Unpack", packed, num=len(parts), axis=axis), exact=True)
    g.check("Unpack", np.zeros((0, 2)), num=0)
    g.check("Pack", [[1], [2, 3]], fails=True)
    g.check("Pack", [[1], [2]], axis=2, fails=True)
    g.check("Unpack", [1, 2], num=3, fails=True)
    g.check("Unpack", [1, 2], num=2, axis=1, fails=True)
    g.check("Unpack", 1, num=1, fails=True)


def test_split(g, rng):
    for x in samples(rng, 1):
        axis = random_axis(rng, x.ndim)
        length = x.shape[axis]
        count = max(n for n in (1, 2, 3) if length % n == 0)
        sizes = np.diff([0, *sorted(rng.integers(0, length + 1, 2)), length])
        if rng.random() < 0.5:
            sizes[rng.integers(0, 3)] = -1
        g.run(g.op("Split", axis, x, num_split=count), g.op("SplitV", x, sizes, axis, num_split=3),
              exact=True)
    for axis, count in [(0, 2), (1, 3), ([0], 3)]:
        g.check("Split", axis, [1, 2, 3], num_split=count, fails=True)
    g.check("SplitV", [1, 2, 3], np.int8([1, 2]), 0, num_split=2)
    for sizes in [[1, 1], [2, 2], [-1, -1], [-1, 4], [5, -2], [3], [[1, 2]]]:
        g.check("SplitV", [1, 2, 3], np.int32(sizes), 0, num_split=2, fails=True)


def test_tile_and_broadcast(g, rng):
    for x, index_type in zip(samples(rng), itertools.cycle(INDICES)):
        multiples = rng.integers(1, 3, x.ndim, index_type)
        tiled, = g.check("Tile", x, multiples, exact=True, daemon_only=x.dtype == np.uint16)
        assert_same(np.tile(x, multiples), tiled, exact=True)  # Stock cannot tile uint16.
        source = x[tuple(slice(1 if rng.random() < 0.5 else None) for _ in x.shape) + (...,)]
        g.check("BroadcastTo", source, np.array((2,) + x.shape, index_type), exact=True)
    g.check("Tile", [[1, 2]], [0, 3])
    g.check("Tile", [[1], [2]], [2, 1000])
    for multiples in [[-1], [1, 1], 2, [2**62]]:
        g.check("Tile", [1, 2, 3], np.int64(multiples), fails=True)
    for shape in [[2], [], [1], [-1, 3], [0], [2**40, 2**40, 3]]:
        g.check("BroadcastTo", [1, 2, 3], np.int64(shape), fails=True)
    g.check("BroadcastTo", [[1]], [3], fails=True)


def test_pad(g, rng):
    for x, index_type in zip(samples(rng), itertools.cycle(INDICES)):
        paddings = rng.integers(0, 3, (x.ndim, 2), index_type)
        g.run(g.op("Pad", x, paddings), g.op("PadV2", x, paddings, values(rng, x.dtype, ())),
              exact=True)
    for paddings in [[[-1, 0]], [[0, 0], [0, 0]], [1, 1], [[1, 1, 1]]]:
        g.check("Pad", [1, 2], paddings, fails=True)
    g.check("PadV2", [1, 2], [[1, 1]], [0], fails=True)
    g.check("Pad", [1, 2], np.int64([[2**63 - 1, 2**63 - 1]]), fails=True, daemon_only=True)


@pytest.mark.parametrize("mode, skipped", [("REFLECT", 1), ("SYMMETRIC", 0)])
def test_mirror_pad(g, rng, mode, skipped):
    for x in samples(rng):
        paddings = [rng.integers(0, max(size - skipped, 0) + 1, 2) for size in x.shape]
        g.check("MirrorPad", x, np.int32(paddings).reshape(-1, 2), mode=mode, exact=True,
                fails=x.size == 0 and mode == "REFLECT")
    for paddings in [[[0, 4 - skipped]], [[4 - skipped, 0]], [[-1, 0]]]:
        g.check("MirrorPad", [1, 2, 3], paddings, mode=mode, fails=True)
    g.check("MirrorPad", [1, 2, 3], [[1, 1]], mode="WRAP", fails=True)


@pytest.mark.parametrize("op", ["Transpose", "ConjugateTranspose"])
def test_transpose(g, rng, op):
    for x, index_type in zip(samples(rng), itertools.cycle(INDICES)):
        g.check(op, x, rng.permutation(x.ndim).astype(index_type), exact=True)
    for dtype in COMPLEX:
        g.check(op, values(rng, dtype, 5), [0], exact=True)
    for perm in [[0, 0], [0, 2], [0], [[0, 1]]]:
        g.check(op, [[1, 2]], perm, fails=True)
    g.check(op, [[1, 2]], [-3, 0], fails=True, daemon_only=True)
    transposed, = g.check(op, [[1, 2]], [-1, 0], daemon_only=True)
    assert transposed.tolist() == [[1], [2]]


def test_transpose_in_tiles(g, rng):
    x = g.const(values(rng, np.float32, (3, 70, 601)))
    for perm in itertools.permutations(range(3)):
        g.check("Transpose", x, list(perm), exact=True)


def test_reverse(g, rng):
    for x, index_type in zip(samples(rng), itertools.cycle(INDICES)):
        flipped = rng.random(x.ndim) < 0.6
        axes = np.flatnonzero(flipped) - x.ndim * rng.integers(0, 2)
        g.check("ReverseV2", x, axes.astype(index_type), exact=True)
        if x.size:  # Stock's first version refuses an empty tensor.
            g.check("Reverse", x, flipped, exact=True)
    for axes in [[1], [0, -1], 0]:
        g.check("ReverseV2", [1, 2], axes, fails=True)
    g.check("Reverse", [1, 2], [True, True], fails=True)


def test_reverse_sequence(g, rng):
    for x, index_type in zip(samples(rng, 2), itertools.cycle(INDICES)):
        batch, sequence = rng.permutation(x.ndim)[:2].tolist()
        lengths = rng.integers(0, x.shape[sequence] + 1, x.shape[batch], index_type)
        g.check("ReverseSequence", x, lengths, batch_dim=batch, seq_dim=sequence, exact=True)
    for lengths, sequence in [([3], 1), ([-1], 1), ([1, 1], 1), ([1], 0), ([1], 2), ([1], -1)]:
        g.check("ReverseSequence", [[1, 2]], np.int64(lengths), seq_dim=sequence, fails=True)


def test_roll(g, rng):
    for x, index_type in zip(samples(rng, 1), itertools.cycle(INDICES)):
        g.check("Roll", x, rng.integers(-9, 10, 3, index_type),
                rng.integers(-x.ndim, x.ndim, 3, index_type), exact=True)
    g.check("Roll", [1, 2, 3], 1, 0)
    for x, shift, axis in [(1, 1, 0), ([1], 1, 1), ([1], [1, 1], [0]), ([1], [[1]], [[0]])]:
        g.check("Roll", x, shift, axis, fails=True)


def test_huge_empty_tensors_take_no_time(g):
    huge = g.empty(np.float32, [2**28, 2**28, 0])
    nodes = [g.op("Transpose", huge, [1, 0, 2]), g.op("ConcatV2", [huge, huge], 2),
             g.op("Tile", huge, [2, 1, 9]), g.op("Pad", huge, [[1, 1], [1, 1], [0, 0]]),
             g.op("Roll", huge, [1, 1], [0, 1]), g.op("Split", 1, huge, num_split=2)[0],
             g.op("MatrixBandPart", huge, 0, 0), g.op("TopKV2", huge, 0)[0]]
    sizes = g.run(*(g.op("Size", node) for node in nodes), daemon_only=True)
    assert sizes == [0] * len(nodes)


def test_dynamic_partition(g, rng):
    for x in samples(rng):
        partitions = rng.integers(0, 3, x.shape[:rng.integers(0, x.ndim + 1)], np.int32)
        g.check("DynamicPartition", x, partitions, num_partitions=4, exact=True)
    for partitions in [[0, 2], [-1, 0], [0], [[0, 0]]]:
        g.check("DynamicPartition", [1.0, 2.0], partitions, num_partitions=2, fails=True)


@pytest.mark.parametrize("op", ["DynamicStitch", "ParallelDynamicStitch"])
def test_dynamic_stitch(g, rng, op):
    for dtype, row in zip(ALL_DTYPES, itertools.cycle([(), (3,), (0,), (2, 5)])):
        order = rng.permutation(9).astype(np.int32)
        indices = [order[0], order[1:3], order[:0], order[3:].reshape(2, 3)]
        g.check(op, indices, [values(rng, dtype, i.shape + row) for i in indices], exact=True)
    g.check(op, [np.int32([])], [np.zeros((0, 2))])
    g.check(op, [[-1, 0]], [[1.0, 2.0]], fails=True)
    g.check(op, [[0, 1]], [[1.0]], fails=True)
    g.check(op, [[0], [1]], [[1.0], [[2.0]]], fails=True)


def test_stitch_with_repeats_and_gaps(g):
    g.check("DynamicStitch", [[0, 1, 1], [0]], [[1, 2, 3], [4]])
    merged, = g.check("DynamicStitch", [[3]], [[7]], daemon_only=True)
    assert merged.tolist() == [0, 0, 0, 7]
