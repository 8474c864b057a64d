"""Binomial numbers: for a seed, the daemon draws what TensorFlow does."""

import numpy as np

PARAMETERS = [np.float16, np.float32, np.float64]
COUNTS = [[0], [-1], [1], [7.5], [20], [33], [1000]]
PROBABILITIES = [0, 0.01, 0.3, 0.5, 0.7, 0.999, 1]


def test_stateless(g):
    for given in PARAMETERS:
        for dtype in PARAMETERS + [np.int32, np.int64]:
            g.check("StatelessRandomBinomial", [40, 7, 7], np.array([3, -4]),
                    np.array(COUNTS, given), np.array(PROBABILITIES, given), dtype=dtype,
                    exact=True)
    for shape in [], [0], [2, 0, 3], [5000]:
        g.check("StatelessRandomBinomial", shape, [1, 2], np.float64(25), np.float64(0.45))


def test_stateful_moves_the_generator(g):
    state = g.op("VarHandleOp", dtype=np.int64, shape=[3], shared_name="state")
    g.run(targets=[g.op("AssignVariableOp", state, np.array([-100, 5, 6]))])
    # Stock loses the update if the state still shares its memory with the constant.
    g.run(targets=[g.op("RngSkip", state, np.int64(1), np.int64(0))])
    for shape in [7, 7], [3, 7, 7], [0, 7, 7]:
        g.check("StatefulRandomBinomial", state, np.int64(1), shape, np.float32(COUNTS),
                np.float32(PROBABILITIES))
        g.check("ReadVariableOp", state, dtype=np.int64)


def test_parameters_that_are_not_finite(g):
    g.check("StatelessRandomBinomial", [2], [1, 2], np.float32(5), np.float32([np.nan, np.inf]),
            dtype=np.float32)
    drawn, = g.check("StatelessRandomBinomial", [9, 2, 2], [1, 2], np.float32([[np.nan], [np.inf]]),
                     np.float32([0.2, 0.8]), dtype=np.float32, daemon_only=True)
    assert not np.isfinite(drawn).any()


def test_bad_arguments(g):
    two, three = np.ones(2), np.ones(3)
    for shape, seed, counts in [([3], [1, 2], two), ([2], [1, 2], three), ([], [1, 2], three),
                                ([3], [1], three), ([[3]], [1, 2], three),
                                ([-1, 3], [1, 2], three)]:
        g.check("StatelessRandomBinomial", shape, seed, counts, three, fails=True)
