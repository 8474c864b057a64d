"""Sparse tensors as strings, as variants, and as numbers in a map."""

import itertools

import numpy as np

from harness import ALL_DTYPES, STRING, VARIANT, values

DENSE_SHAPES = [(6, 2), (5, 2, 3), (3, 0), (1, 200)]
ONE = [[1, 1]], [1.0], [2, 2]
BAD_BATCHES = [([[0]], [1.0], [2]), ([[2, 0]], [1.0], [2, 2]), ([[0, 0]], [1.0, 2.0], [2, 2]),
               ([[1, 0], [0, 0]], [1.0, 2.0], [2, 2]), ([[0, 0]], [1.0], [-2, 2])]


def samples(rng):
    for dtype, shape in zip(ALL_DTYPES, itertools.cycle(DENSE_SHAPES)):
        indices = np.argwhere(rng.random(shape) < 0.3)
        yield dtype, (indices, values(rng, dtype, len(indices)), np.int64(shape))


def test_strings_are_the_same_bytes(g, rng):
    for dtype, sparse in samples(rng):
        for op in ["SerializeSparse", "SerializeManySparse"]:
            for strings in g.check(op, *sparse) or []:
                g.check("DeserializeSparse", strings, dtype=dtype)
                g.check("DeserializeManySparse", strings.reshape(-1, 3), dtype=dtype)
    g.check("SerializeManySparse", np.zeros((0, 2), np.int64), np.float32([]), [0, 2])


def test_variants(g, rng):
    for dtype, sparse in samples(rng):
        for op in ["SerializeSparse", "SerializeManySparse"]:
            g.check("DeserializeSparse", g.op(op, *sparse, out_type=VARIANT), dtype=dtype)


def test_stacking_different_shapes(g):
    scalar = np.zeros((1, 0), np.int64), [5.0], np.int64([])
    for form in [STRING, VARIANT]:
        a, b, c = (g.op("SerializeSparse", *sparse, out_type=form)
                   for sparse in [ONE, ([[0, 2], [0, 4]], [2.0, 3.0], [1, 5]), scalar])
        nested = g.op("Pack", [g.op("Pack", [a, b, b]), g.op("Pack", [b, a, a])])
        for serialized in [nested, c, g.op("Pack", [c, c])]:
            g.check("DeserializeSparse", serialized, dtype=np.float32)
        g.check("DeserializeSparse", g.op("Pack", [a, c]), dtype=np.float32, fails=True)
        g.check("DeserializeSparse", a, dtype=np.int32, fails=True)


def test_bad_serialization(g):
    for sparse in BAD_BATCHES:
        g.check("SerializeManySparse", *sparse, fails=True)
    g.check("SerializeSparse", [0], [1.0], [2], fails=True)
    good, = g.check("SerializeSparse", *ONE)
    uneven, = g.check("SerializeSparse", [[0]], [1.0, 2.0], [2])
    for strings in [good[:2], good[::-1], good[None][:0], uneven, [b"a", b"b", b"c"], b""]:
        g.check("DeserializeSparse", strings, dtype=np.float32, fails=True)
    g.check("DeserializeSparse", good[[0, 1, 1]], dtype=np.float32, fails=True, daemon_only=True)
    g.check("DeserializeSparse", g.op("Pack", [g.op("OptionalNone")] * 3), dtype=np.float32,
            fails=True, daemon_only=True)


def test_map(g, rng):
    for number, (dtype, sparse) in enumerate(samples(rng)):
        name = {"shared_name": f"map{number}"}
        rows = g.op("AddManySparseToTensorsMap", *sparse, **name)
        g.check("TakeManySparseFromTensorsMap", g.op("ReverseV2", rows, [0]), dtype=dtype, **name)
    add = g.op("AddSparseToTensorsMap", *ONE, name="add")
    assert [g.run(add)[0] for _ in range(3)] == [0, 1, 2]
    take = {"dtype": np.float32, "shared_name": "add"}
    g.check("TakeManySparseFromTensorsMap", [2, 0], **take)
    for numbers in [[0], [7], [[1]], np.int64([])]:
        g.check("TakeManySparseFromTensorsMap", numbers, **take, fails=True)
    g.check("AddSparseToTensorsMap", [[0]], [1.0], [2], shared_name="add")
    g.check("TakeManySparseFromTensorsMap", [1, 3], **take, fails=True, message="Inconsistent")
    for sparse in BAD_BATCHES:
        g.check("AddManySparseToTensorsMap", *sparse, fails=True)
