"""Seeded shapes and values for every dtype."""

import math

import ml_dtypes
import numpy as np

from .tensors import STRING, bfloat16

FLOATS = [np.float16, bfloat16, np.float32, np.float64]
COMPLEX = [np.complex64, np.complex128]
SIGNED = [np.int8, np.int16, np.int32, np.int64]
UNSIGNED = [np.uint8, np.uint16, np.uint32, np.uint64]
INTEGERS = SIGNED + UNSIGNED
INDICES = [np.int32, np.int64]
REALS = FLOATS + INTEGERS
NUMBERS = REALS + COMPLEX
ALL_DTYPES = NUMBERS + [np.bool_, STRING]

# Below, at and above the widths of the vector registers.
LENGTHS = [0, 1, 3, 7, 8, 9, 15, 16, 17, 31, 33, 64, 67, 257]
SHAPES = [(), (0,), (1,), (67,), (3, 0), (5, 7), (2, 3, 5), (2, 1, 3, 1, 2)]


def random_shape(rng, rank=None, smallest=1, largest=5):
    rank = rng.integers(0, 5) if rank is None else rank
    return tuple(rng.integers(smallest, largest + 1, rank).tolist())


def shapes(rng, count=2, min_rank=0):
    """Those of SHAPES with at least `min_rank` dimensions, and `count` random ones."""
    chosen = [random_shape(rng, rng.integers(min_rank, min_rank + 4)) for _ in range(count)]
    return [shape for shape in SHAPES if len(shape) >= min_rank] + chosen


def broadcast_pairs(rng, count=3):
    """Pairs of shapes that broadcast: the usual kinds, and `count` random ones."""
    def part_of(shape):
        kept = shape[rng.integers(0, len(shape)):]
        return tuple(size if rng.random() < 0.6 else 1 for size in kept)

    wholes = [random_shape(rng, rng.integers(2, 6)) for _ in range(count)]
    return [((), ()), ((67,), (67,)), ((), (33,)), ((33,), ()), ((3, 17), (17,)), ((5, 1), (1, 9)),
            ((0, 3), (1, 3))] + [(part_of(whole), part_of(whole)) for whole in wholes]


def _extremes(dtype):
    if dtype.kind in "iu":
        return [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1]
    limits = ml_dtypes.finfo(dtype)
    return [np.nan, np.inf, -np.inf, 0.0, -0.0, limits.max, limits.min]


def values(rng, dtype, shape, low=None, high=None, special=False):
    """Numbers in [low, high): by default floats within 4 of zero and integers within 20.

    With `special`, about a third are NaN, infinite, zero, or at the limits of the dtype.
    """
    dtype = np.dtype(dtype)
    shape = (shape,) if isinstance(shape, (int, np.integer)) else tuple(shape)
    count = math.prod(shape)
    if dtype.names:
        return values(rng, dtype[0], shape, low, high, special).view(dtype)
    if dtype == STRING:
        texts = [rng.bytes(length) for length in rng.choice([0, 1, 3, 8, 30, 200], count)]
        return np.array(texts, STRING).reshape(shape)
    if dtype.kind == "b":
        return (rng.random(count) < 0.5).reshape(shape)
    if dtype.kind == "c":
        parts = values(rng, np.finfo(dtype).dtype, 2 * count, low, high, special)
        return parts.view(dtype).reshape(shape)
    if dtype.kind in "iu":
        low = max(-20 if low is None else low, np.iinfo(dtype).min)
        flat = rng.integers(low, 20 if high is None else high, count, dtype)
    else:
        flat = rng.uniform(-4 if low is None else low, 4 if high is None else high, count)
        flat = flat.astype(dtype)
    if special:
        extremes, chosen = np.array(_extremes(dtype), dtype), rng.random(count) < 1 / 3
        flat[chosen] = extremes[rng.integers(0, len(extremes), chosen.sum())]
    return flat.reshape(shape)
