"""RandomIndexShuffle: for a seed, the permutation is TensorFlow's."""

import numpy as np

WORDS = [np.int32, np.int64, np.uint32, np.uint64]


def test_same_permutation(g, rng):
    for dtype in WORDS:
        for last in 0, 1, 200, 2**16, 2**16 + 1, 2**21 - 1, np.iinfo(dtype).max:
            indices = np.array([0, last // 3, last], dtype)
            for rounds, seeds in (4, [3]), (40, [3, 3]):
                seed = rng.integers(-2**40, 2**40, seeds).astype(WORDS[last % 4])
                g.check("RandomIndexShuffle", indices, seed, dtype(last), rounds=rounds)
    g.check("RandomIndexShuffle", 3, [1, 2, 3], 900)
    g.check("RandomIndexShuffle", 3, [1, 2, 3], [900, 9000])


def test_bad_arguments(g):
    seed = [1, 2, 3]
    for arguments in [(-1, seed, 5), (0, seed, -1), (6, seed, 5), (1, [1, 2], 5), ([[1]], seed, 5),
                      ([1, 2], seed, [5, 5, 5]), ([1, 2], [seed], 5), (np.int32([]), seed, 5)]:
        g.check("RandomIndexShuffle", *arguments, fails=True)
    for rounds in 2, 5, 2**40:
        g.check("RandomIndexShuffle", 1, seed, 5, rounds=rounds, daemon_only=True, fails=True,
                message="rounds")
