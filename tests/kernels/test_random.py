"""Random numbers: for a seed, the daemon draws what TensorFlow does, call after call."""

import numpy as np
import pytest

from harness import ALL_DTYPES, FLOATS, INDICES, values

SIZES = [[], [0], [1], [3], [5, 7], [2, 3, 43]]
WIDE_INTEGERS = INDICES + [np.uint32, np.uint64]
SEEDS = dict(seed=87654321, seed2=-5)
PHILOX, THREEFRY, AUTOMATIC = 1, 2, 3
# The counter's low half is about to carry into its high one.
KEYED = (np.array([2**63 + 9], np.uint64), np.array([2**64 - 3, 7], np.uint64), PHILOX)


def draw_sizes_in_turn(g, make, **options):
    """One node serves every size, so each call starts where the one before left the generator."""
    shape = g.input(np.int64)
    node = make(shape)
    for size in SIZES:
        g.run(node, feeds={shape: size}, **options)


def generator(g, state=(2**63 - 1000, -1, 12345)):
    handle = g.op("VarHandleOp", dtype=np.int64, shape=None, shared_name=f"state{len(state)}")
    g.run(targets=[g.op("AssignVariableOp", handle, np.array(state, np.int64))])
    return handle


def bounds_of(dtype):
    limits = np.iinfo(dtype)
    return [(dtype(low), dtype(high)) for low, high in [(-3, 10), (7, 8), (limits.min, limits.max)]]


@pytest.mark.parametrize("op", ["RandomUniform", "RandomStandardNormal", "TruncatedNormal"])
def test_seeded_floats(g, op):
    for dtype in FLOATS:
        draw_sizes_in_turn(g, lambda shape: g.op(op, shape, dtype=dtype, **SEEDS), exact=True)
        g.check(op, [100003], dtype=dtype, seed=1, exact=True)
    for shape in ([-1], [[2]], 3):
        g.check(op, shape, dtype=np.float32, fails=True)
    g.check(op, [2**40, 2**40], dtype=np.float32, fails=True, daemon_only=True)


def test_seeded_integers(g):
    for dtype in INDICES:
        for bounds in bounds_of(dtype):
            draw_sizes_in_turn(g, lambda shape: g.op("RandomUniformInt", shape, *bounds, **SEEDS))
    g.check("RandomUniformInt", [0], 5, 5)
    g.check("RandomUniformInt", [2], 5, 5, fails=True)
    g.check("RandomUniformInt", [2], [1], 5, fails=True)


def test_graphs_of_a_session_share_a_nodes_position(g):
    node = g.op("RandomUniform", [4], dtype=np.float32, **SEEDS)
    first, = g.run(node, exact=True)
    second, = g.run(g.op("Identity", node), exact=True)
    assert not np.array_equal(first, second)


def test_without_a_seed_no_two_draws_are_alike(g):
    for op, dtypes in [("RandomUniform", [np.float64]), ("NonDeterministicInts", WIDE_INTEGERS)]:
        for dtype in dtypes:
            nodes = [g.op(op, [5], dtype=dtype) for _ in range(2)]
            drawn = [array for _ in range(2) for array in g.run(
                nodes, compare=lambda stock, ours: stock[0].dtype == ours[0].dtype)]
            assert len(np.unique(drawn)) > 18


@pytest.mark.parametrize("op", ["StatelessRandomUniform", "StatelessRandomNormal",
                                "StatelessTruncatedNormal"])
def test_stateless_floats(g, op):
    for dtype in FLOATS:
        for size in SIZES[::2] + [[1001]]:
            g.check(op, size, [-7, 11], dtype=dtype, exact=True)
            g.check(op + "V2", size, *KEYED, dtype=dtype, exact=True)
    g.check(op, [9], np.array([2**40, -2**50]), exact=True)
    g.check(op, [9], [1, 2, 3], fails=True)
    key, counter, _ = KEYED
    g.check(op + "V2", [9], key, counter, AUTOMATIC, exact=True)
    for bad in [(key, counter, THREEFRY), (counter, counter, PHILOX), (key, counter, [PHILOX])]:
        g.check(op + "V2", [9], *bad, fails=True)
    # Stock reads past the end of a short counter.
    g.check(op + "V2", [9], key, counter[:1], PHILOX, fails=True, daemon_only=True)


def test_stateless_integers(g):
    for size in SIZES:
        for dtype in INDICES:
            for bounds in bounds_of(dtype):
                g.check("StatelessRandomUniformInt", size, [3, 4], *bounds)
                g.check("StatelessRandomUniformIntV2", size, *KEYED, *bounds)
        for dtype in WIDE_INTEGERS:
            g.check("StatelessRandomUniformFullInt", size, [3, 4], dtype=dtype)
            g.check("StatelessRandomUniformFullIntV2", size, *KEYED, dtype=dtype)
    g.check("StatelessRandomUniformIntV2", [1], *KEYED, 2, 1, fails=True)


def test_key_and_counter_of_a_seed(g):
    g.check("StatelessRandomGetAlg")
    for op in ("StatelessRandomGetKeyCounter", "StatelessRandomGetKeyCounterAlg"):
        for dtype in INDICES:
            g.check(op, np.array([-1, 42], dtype))
        g.check(op, [1], fails=True)


def test_generator_in_a_variable(g):
    state, philox = generator(g), np.int64(PHILOX)
    read = g.op("ReadVariableOp", state, dtype=np.int64)
    draws = [(op, dtype, ()) for dtype in FLOATS
             for op in ("StatefulUniform", "StatefulStandardNormalV2", "StatefulTruncatedNormal")]
    draws += [("StatefulUniformFullInt", dtype, ()) for dtype in WIDE_INTEGERS]
    draws += [("StatefulUniformInt", dtype, bounds_of(dtype)[0]) for dtype in INDICES]
    for op, dtype, bounds in draws:
        g.check(op, state, philox, [3, 5], *bounds, dtype=dtype, exact=True)
        g.run(read)
    g.check("RngSkip", state, philox, np.int64(2**55 + 1))
    g.check("RngReadAndSkip", state, PHILOX, np.uint64(77))
    g.run(read)
    g.check("StatefulStandardNormal", generator(g, [PHILOX, 1, 2, 3]), [7], exact=True)


def test_bad_generator(g):
    philox = np.int64(PHILOX)
    g.check("StatefulUniform", generator(g), np.int64(THREEFRY), [2], fails=True)
    g.check("StatefulUniform", generator(g, [1, 2]), philox, [2], fails=True)
    g.check("StatefulStandardNormal", generator(g), [2], fails=True)
    g.check("RngReadAndSkip", generator(g, [[1, 2, 3]]), PHILOX, np.uint64(1), fails=True)
    missing = g.op("VarHandleOp", dtype=np.int64, shape=[3], shared_name="missing")
    g.check("RngSkip", missing, philox, np.int64(1), fails=True)


def test_shuffle(g, rng):
    for dtype in ALL_DTYPES:
        fed = g.input(dtype)
        shuffled = g.op("RandomShuffle", fed, **SEEDS)
        for shape in [(), (0,), (1, 4), (6, 0), (2,), (67,), (9, 2, 3)]:
            g.run(shuffled, feeds={fed: values(rng, dtype, shape)}, exact=True)
        g.check("StatelessShuffle", values(rng, dtype, (11, 2)), *KEYED, exact=True)


def test_multinomial(g, rng):
    """Small enough for stock to stay on one thread."""
    for dtype in FLOATS:
        logits = values(rng, dtype, (3, 6))
        logits[0, :2], logits[1, 3] = -np.inf, np.nan
        for output_dtype in INDICES:
            node = g.op("Multinomial", logits, 5, output_dtype=output_dtype, **SEEDS)
            g.run(node)
            g.run(node)
            g.check("StatelessMultinomial", logits, 7, [1, 2], output_dtype=output_dtype)
    for shape, samples in [((0, 3), 2), ((2, 3), 0)]:
        g.check("Multinomial", np.zeros(shape, np.float32), samples)
    for shape, samples in [((2, 0), 2), ((2, 3), -1), ((3,), 1), ((2, 3), [1])]:
        g.check("Multinomial", np.zeros(shape, np.float32), samples, fails=True)


def test_large_multinomial_continues_one_sequence(g):
    """Equal rows draw what one long row would, however the threads divide them."""
    logits = np.log([[0.1, 0.2, 0.7]])
    long, = g.check("StatelessMultinomial", logits, 4001 * 33, [1, 2])
    rows, = g.check("StatelessMultinomial", logits.repeat(4001, 0), 33, [1, 2], daemon_only=True)
    assert np.array_equal(rows.ravel(), long.ravel())


def test_gamma(g):
    for dtype in FLOATS:
        alpha = np.array([[0.3, 1], [2.5, 80]], dtype)
        draw_sizes_in_turn(g, lambda shape: g.op("RandomGamma", shape, alpha, **SEEDS))
        g.check("StatelessRandomGammaV2", [9, 2, 2], [1, 2], alpha)
        g.check("StatelessRandomGammaV3", [9, 2, 2], *KEYED, alpha)
    g.check("StatelessRandomGammaV2", [9, 3], [1, 2], [1.0, 2.0], fails=True)


def test_poisson(g):
    dtypes = [np.float16, np.float32, np.float64] + INDICES
    for rate_type, dtype in zip(dtypes, reversed(dtypes)):
        rate = np.array([0, 1.5, 9, 10, 700]).astype(rate_type)
        draw_sizes_in_turn(g, lambda shape: g.op("RandomPoissonV2", shape, rate, dtype=dtype,
                                                 **SEEDS), exact=True)
        g.check("StatelessRandomPoisson", [9, 5], [1, 2], rate, dtype=dtype, exact=True)
    g.check("RandomPoisson", [9], [2.0, 20.0], **SEEDS, exact=True)


def test_parameters_on_which_rejection_would_never_end(g):
    wild = np.array([np.nan, np.inf, -np.inf, -5, 1e300])
    gamma, = g.check("RandomGamma", [], wild, daemon_only=True)
    assert np.isnan(gamma[[0, 2, 3]]).all() and gamma[1] == np.inf
    counts, = g.check("RandomPoissonV2", [], wild, dtype=np.int32, daemon_only=True)
    assert counts.tolist() == [2**31 - 1, 2**31 - 1, 0, 0, 2**31 - 1]


def test_normal_between_bounds(g):
    op = "ParameterizedTruncatedNormal"
    for dtype in (np.float32, np.float64):
        for low, high in [(-2, 3), (0.5, 1.5), (4, 4.5), (6, np.inf), (-np.inf, -3), (-9, -4)]:
            node = g.op(op, [3, 7], *np.array([1, 2, low, high], dtype), **SEEDS)
            g.run(node, rtol=1e-5, atol=1e-5)
            g.run(node, rtol=1e-5, atol=1e-5)
    g.check(op, [2, 3], [0.0, 5.0], 1.0, [-1.0, 7.0], [9.0], **SEEDS, rtol=1e-5, atol=1e-5)
    g.check(op, [50], *np.array([0, 1, 1, 2], np.float16), **SEEDS,
            compare=lambda stock, ours: 1 <= ours[0].min() < 1.2 and 1.7 < ours[0].max() <= 2)
    for bad in [(0.0, 0.0, -1.0, 1.0), (0.0, 1.0, 1.0, 1.0), (0.0, 1.0, -np.inf, np.inf),
                ([0.0] * 3, 1.0, -1.0, 1.0)]:
        g.check(op, [2, 3], *bad, fails=True)
    g.check(op, [2], np.nan, 1.0, -1.0, 1.0, fails=True, daemon_only=True)
