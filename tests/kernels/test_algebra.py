"""Factorisations, systems of equations and determinants."""

import itertools

import numpy as np
import pytest

from harness import assert_same

DTYPES = [np.float32, np.float64, np.complex64, np.complex128]
SQUARES = [(1, 1), (2, 2), (3, 5, 5), (2, 1, 4, 4), (70, 70), (0, 0), (2, 0, 0), (0, 3, 3)]
OBLONGS = [(5, 3), (2, 3, 7), (1, 4), (150, 40), (0, 4, 2)]
TRUTHS = [False, True]
ON_ONE_MATRIX = ["Cholesky", "Lu", "SelfAdjointEigV2", "MatrixInverse", "MatrixDeterminant",
                 "LogMatrixDeterminant"]


def normal(rng, dtype, shape):
    real, imaginary = rng.normal(size=(2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def regular(rng, dtype, shape):
    """Matrices near the identity, which are far from singular."""
    side = shape[-1]
    return (np.eye(side) + normal(rng, dtype, shape) / (4 * side**0.5 + 1)).astype(dtype)


def adjoint(x):
    return np.swapaxes(x, -1, -2).conj()


def close(dtype):
    tolerance = 1000 * np.finfo(dtype).eps
    return dict(rtol=tolerance, atol=tolerance)


def same_spectrum(dtype):
    """Vectors are defined only up to a phase, so the tests check them by what they multiply to."""
    def compare(stock, ours):
        assert_same(stock[0], ours[0], **close(dtype))
        assert [(x.dtype, x.shape) for x in stock] == [(x.dtype, x.shape) for x in ours]
    return compare


def assert_orthonormal(vectors):
    gram = adjoint(vectors) @ vectors
    assert np.allclose(gram, np.eye(gram.shape[-1]), **close(vectors.dtype))


def test_qr(g, rng):
    for dtype, shape, full in itertools.product(DTYPES, SQUARES + OBLONGS, TRUTHS):
        g.check("Qr", normal(rng, dtype, shape), full_matrices=full, **close(dtype))
    g.check("Qr", np.zeros((3, 2), np.float32))
    g.check("Qr", normal(rng, np.float16, (4, 3)), rtol=0.02, atol=0.02)


def test_cholesky(g, rng):
    for dtype, shape in itertools.product(DTYPES, SQUARES):
        x = regular(rng, dtype, shape)
        g.check("Cholesky", np.tril(x @ adjoint(x)), **close(dtype))
    g.check("Cholesky", [[[1.0, 2.0], [2.0, 1.0]], [[4.0, 0.0], [2.0, 2.0]]])


def test_lu(g, rng):
    for dtype, shape in itertools.product(DTYPES, SQUARES):
        shuffled = regular(rng, dtype, shape)[..., rng.permutation(shape[-1]), :]
        g.check("Lu", shuffled, output_idx_type=rng.choice([np.int32, np.int64]), **close(dtype))


def test_eigenvalues(g, rng):
    for dtype, shape in itertools.product(DTYPES, SQUARES):
        x = normal(rng, dtype, shape)
        x = x + adjoint(x)
        e, v = g.check("SelfAdjointEigV2", np.tril(x), compare=same_spectrum(dtype))
        assert np.allclose(v * e[..., None, :] @ adjoint(v), x, **close(dtype))
        assert_orthonormal(v)
        g.run(g.op("SelfAdjointEigV2", x, compute_v=False)[0], **close(dtype))
    g.check("SelfAdjointEigV2", np.full((3, 3), np.nan), fails="INVALID_ARGUMENT")


def test_svd(g, rng):
    for dtype, shape in itertools.product(DTYPES, SQUARES + OBLONGS):
        x, side = normal(rng, dtype, shape), min(shape[-2:])
        for full in TRUTHS:
            s, u, v = g.check("Svd", x, full_matrices=full, compare=same_spectrum(dtype))
            assert np.allclose(u[..., :side] * s[..., None, :] @ adjoint(v[..., :side]), x,
                               **close(dtype))
            assert_orthonormal(u)
            assert_orthonormal(v)
        g.run(g.op("Svd", x, compute_uv=False)[0], **close(dtype))
    for bad in (np.nan, np.inf):
        assert all(np.isnan(part).all() for part in
                   g.check("Svd", [[1.0, bad], [2.0, 3.0]], daemon_only=True))


def test_inverse_and_determinant(g, rng):
    for dtype, shape in itertools.product(DTYPES, SQUARES):
        x = regular(rng, dtype, shape)[..., rng.permutation(shape[-1]), :]
        for turned in TRUTHS:
            g.check("MatrixInverse", x, adjoint=turned, **close(dtype))
        g.check("MatrixDeterminant", x, **close(dtype))
        g.check("LogMatrixDeterminant", x, **close(dtype))


def test_systems(g, rng):
    for dtype, shape, turned in itertools.product(DTYPES, SQUARES, TRUTHS):
        a, b = regular(rng, dtype, shape), normal(rng, dtype, (*shape[:-1], rng.integers(4)))
        g.check("MatrixSolve", a, b, adjoint=turned, **close(dtype))
        for lower in TRUTHS:
            g.check("MatrixTriangularSolve", a, b, adjoint=turned, lower=lower, **close(dtype))
    g.check("MatrixTriangularSolve", regular(rng, np.float64, (2, 1, 3, 3)),
            normal(rng, np.float64, (4, 3, 2)))


def test_singular_matrices(g):
    singular = [[1.0, 2.0], [2.0, 4.0]]
    g.check("MatrixDeterminant", singular)
    g.check("LogMatrixDeterminant", singular)
    for op, *rest in [("Lu",), ("MatrixInverse",), ("MatrixSolve", [[1.0], [2.0]])]:
        g.check(op, singular, *rest, fails="INVALID_ARGUMENT")


@pytest.mark.parametrize("op", ["Qr", "Svd", *ON_ONE_MATRIX])
def test_odd_input(g, op):
    g.check(op, [1.0, 2.0], fails="INVALID_ARGUMENT")
    g.check(op, np.ones((2, 3), np.float32), daemon_only=True,
            fails=op in ON_ONE_MATRIX and "INVALID_ARGUMENT")
    for bad in (np.nan, np.inf, 1e308):
        g.check(op, np.full((9, 9), bad), daemon_only=True, may_fail=True)
    g.check(op, g.empty(np.float32, [0, 2**20, 2**20]), daemon_only=True, fails="INVALID_ARGUMENT")
    g.run(targets=[g.op(op, g.empty(np.float32, [2**50, 0, 0]))], daemon_only=True,
          fails="Determinant" in op)


@pytest.mark.parametrize("op", ["MatrixSolve", "MatrixTriangularSolve"])
def test_systems_of_the_wrong_shape(g, op):
    for a, b in [((2, 3), (2, 1)), ((2, 2), (3, 1)), ((2, 2), (2,)), ((2, 2, 2), (3, 2, 1))]:
        g.check(op, np.ones(a), np.ones(b), fails="INVALID_ARGUMENT")


def test_many_at_once(g, rng):
    """The nodes run on several threads, which share one OpenBLAS."""
    nodes = [g.op(op, regular(rng, np.complex128, (40, 40)))[0]
             for op in ["Qr", "Svd", "MatrixInverse"] * 8]
    g.run(nodes, **close(np.complex128))
