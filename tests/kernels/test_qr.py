"""The QR factorisation."""

import itertools

import numpy as np

from harness import COMPLEX, values


def test_factors_are_stocks(g, rng):
    shapes = [(1, 1), (5, 3), (3, 5), (4, 4), (2, 3, 6, 2), (150, 140), (0, 3), (0, 2, 2)]
    for dtype, shape, full in itertools.product([np.float32, np.float64, *COMPLEX], shapes,
                                                [False, True]):
        g.check("Qr", values(rng, dtype, shape), full_matrices=full, rtol=1e-3, atol=2e-3)


def test_odd_inputs(g):
    g.check("Qr", np.zeros((3, 2), np.float32))
    g.check("Qr", np.zeros((3, 0), np.float32))
    g.check("Qr", np.ones(3, np.float32), fails=True)
    q, _ = g.check("Qr", np.zeros((3, 0), np.float32), full_matrices=True, daemon_only=True)
    assert (q == np.eye(3)).all()
    _, r = g.check("Qr", np.full((3, 3), np.nan, np.float32), daemon_only=True)
    assert np.isnan(r[0]).all()
