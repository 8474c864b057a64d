"""The samplers behind sampled losses."""

import itertools

import numpy as np
import pytest

SEEDS = dict(seed=5, seed2=9)
RANGED = [f"{kind}CandidateSampler"
          for kind in ("Uniform", "LogUniform", "LearnedUnigram", "ThreadUnsafeUnigram")]
FIXED = "FixedUnigramCandidateSampler"


def draw_often(g, rng, op, range_max, **attrs):
    truths = g.input(np.int64)
    for unique, count in itertools.product([False, True], [1, min(range_max // 2 + 1, 40)]):
        node = g.op(op, truths, num_true=2, num_sampled=count, unique=unique, range_max=range_max,
                    **SEEDS, **attrs)
        for rows in (3, 0, 50, 1):
            g.run(node, feeds={truths: rng.integers(range_max, size=(rows, 2))})


@pytest.mark.parametrize("op", RANGED)
def test_samplers(g, rng, op):
    for range_max in [1, 7, 64, 1000] + [2**40 + 1] * ("Unigram" not in op):
        draw_often(g, rng, op, range_max)


def test_fixed_unigrams(g, rng):
    counts = rng.integers(1, 100, 30).astype(float).tolist()
    draw_often(g, rng, FIXED, 30, unigrams=counts)
    draw_often(g, rng, FIXED, 32, unigrams=counts, distortion=0.75, num_reserved_ids=2)
    draw_often(g, rng, FIXED, 11, unigrams=counts, num_reserved_ids=2, num_shards=3, shard=1)
    path = g.scratch / "counts.csv"
    path.write_text("".join(f"word,{at},{count}\r\n" for at, count in enumerate(counts)))
    draw_often(g, rng, FIXED, 30, vocab_file=str(path))


def test_bad_unigrams(g):
    def refused(fails="INVALID_ARGUMENT", **attrs):
        g.check(FIXED, [[0]], num_true=1, num_sampled=2, unique=True, range_max=2, fails=fails,
                **attrs)

    path = g.scratch / "counts.csv"
    path.write_text("a,1\nb,many\n")
    refused()
    refused(unigrams=[1.0, 2.0, 3.0])
    refused(unigrams=[1.0, 2.0], vocab_file=str(path))
    refused(vocab_file=str(path), daemon_only=True)
    refused("NOT_FOUND", vocab_file=str(g.scratch / "absent"), daemon_only=True)
    refused(unigrams=[1.0, 2.0], shard=1, daemon_only=True)
    for counts in ([0.0, 0.0], [-1.0, 2.0], [np.nan, 1.0], [1.0, 0.0]):
        refused(unigrams=counts, daemon_only=True)


@pytest.mark.parametrize("op", RANGED)
def test_bad_requests(g, op):
    attrs = dict(num_true=1, unique=True, range_max=3, fails="INVALID_ARGUMENT")
    g.check(op, [[0]], num_sampled=4, **attrs)
    for truths in ([0], [[0, 1]], [[3]], [[-1]]):
        g.check(op, truths, num_sampled=2, **attrs)


def test_all_candidates(g):
    for unique in (False, True):
        g.check("AllCandidateSampler", [[0, 3], [2, 2]], num_true=2, num_sampled=4, unique=unique)


def test_accidental_hits(g, rng):
    for rows, columns, count in [(5, 1, 4), (20, 3, 15), (0, 2, 3), (3, 2, 0)]:
        g.check("ComputeAccidentalHits", rng.integers(10, size=(rows, columns)),
                rng.integers(10, size=count), num_true=columns)
    for truths, candidates in [([1], [1]), ([[1, 2]], [1]), ([[1]], [[1]])]:
        g.check("ComputeAccidentalHits", truths, candidates, num_true=1, fails="INVALID_ARGUMENT")
