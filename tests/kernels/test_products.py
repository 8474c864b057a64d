"""Matrix products, einsum, and the ops that Grappler fuses."""

import itertools
import math

import numpy as np
import pytest

from harness import COMPLEX, FLOATS, SIGNED, assert_same, values

BOTH_WAYS = list(itertools.product([False, True], repeat=2))


def whole(rng, dtype, shape):
    """Small whole numbers, whose products are the same in any order of summing."""
    return np.round(values(rng, np.complex128 if dtype in COMPLEX else np.float64, shape, -3, 3)
                    ).astype(dtype)


def stored(matrices, transposed):
    return np.swapaxes(matrices, -1, -2).copy() if transposed else matrices


def test_matmul(g, rng):
    for dtype, (left, right) in itertools.product(FLOATS + COMPLEX + SIGNED, BOTH_WAYS):
        a, b = stored(whole(rng, dtype, (3, 7)), left), stored(whole(rng, dtype, (7, 5)), right)
        g.check("MatMul", a, b, transpose_a=left, transpose_b=right)
        g.check("BatchMatMul", a[None], b[None], adj_x=left, adj_y=right)
    for rows, depth, columns in [(1, 1, 1), (1, 9, 4), (4, 9, 1), (0, 3, 2), (2, 0, 3), (2, 3, 0)]:
        g.check("MatMul", values(rng, np.float64, (rows, depth)),
                values(rng, np.float64, (depth, columns)))


def test_product_of_several_tiles(g, rng):
    for dtype, (left, right) in itertools.product([np.float32, np.int32], BOTH_WAYS):
        g.check("BatchMatMulV2", stored(whole(rng, dtype, (2, 260, 5)), left),
                stored(whole(rng, dtype, (5, 515)), right), adj_x=left, adj_y=right)


@pytest.mark.parametrize("op", ["BatchMatMulV2", "BatchMatMulV3"])
def test_batches_broadcast(g, rng, op):
    result = dict(Tout=np.float64) if op.endswith("3") else {}
    for left, right in [((), ()), ((3,), ()), ((), (3,)), ((2, 1), (1, 3)), ((2, 3), (3,)),
                        ((0,), (1,))]:
        g.check(op, values(rng, np.float64, (*left, 2, 3)),
                values(rng, np.float64, (*right, 3, 4)), **result)
    g.check(op, np.ones((2, 2, 2)), np.ones((3, 2, 2)), fails=True, **result)


def test_product_of_mixed_dtypes(g, rng):
    for left, right in itertools.product([np.int8, np.uint8], repeat=2):
        g.check("BatchMatMulV3", values(rng, left, (2, 3, 9), special=True),
                values(rng, right, (9, 4), special=True), Tout=np.int32)


@pytest.mark.parametrize("op", ["MatMul", "BatchMatMul"])
def test_factors_that_do_not_fit(g, op):
    for left, right in [((2, 3), (2, 3)), ((3,), (3,)), ((), ()), ((2, 2, 2), (2, 2)),
                        ((2, 2, 2), (1, 2, 2))]:
        g.check(op, np.ones(left), np.ones(right), fails=True)
    g.check(op, g.empty(np.float32, [2**40, 0]), g.empty(np.float32, [0, 2**40]),
            fails="INVALID_ARGUMENT", daemon_only=True)


@pytest.mark.parametrize("equation, shapes", [
    ("ij,jk->ik", [(2, 3), (3, 4)]), ("ji,kj->ki", [(3, 2), (4, 3)]), ("i,i->", [(5,), (5,)]),
    ("i,j->ji", [(2,), (3,)]), (",->", [(), ()]), ("ij,ij->ij", [(2, 3), (2, 3)]),
    ("abc,cde->abde", [(2, 3, 4), (4, 2, 3)]), ("aecd,abcd->acbe", [(2, 3, 4, 5), (2, 2, 4, 5)]),
    ("ijk,kjl->il", [(2, 3, 4), (4, 3, 2)]), ("ab,cd->c", [(2, 3), (4, 2)]),
    ("...ij,...jk->...ik", [(2, 1, 2, 3), (4, 3, 2)]), ("i...,...i->...", [(3, 2), (1, 3)]),
    ("iij,jk->kki", [(3, 3, 2), (2, 4)]), ("ij->ji", [(2, 3)]), ("ii->", [(3, 3)]),
    ("ii->i", [(3, 3)]), ("i->ii", [(3,)]), ("a...b->b...", [(2, 3, 4, 2)]), ("ij->ij", [(2, 3)]),
    ("ij,jk->ik", [(2, 0), (0, 3)]), ("ij,jk->ik", [(0, 2), (2, 3)]), ("ij->i", [(2, 0)]),
])
def test_einsum(g, rng, equation, shapes):
    for dtype in [np.float32, np.float16, np.int64, np.complex128]:
        g.check("Einsum", [whole(rng, dtype, shape) for shape in shapes], equation=equation)


def test_random_einsums(g, rng):
    def term(labels):
        return "".join(rng.choice(labels, rng.integers(0, 5))) if labels else ""

    for _ in range(60):
        lengths = dict(zip("abcde", rng.integers(1, 4, 5)))
        terms = [term(list(lengths)) for _ in range(rng.integers(1, 3))]
        g.check("Einsum", [whole(rng, np.int32, [lengths[c] for c in each]) for each in terms],
                equation=",".join(terms) + "->" + term(sorted(set("".join(terms)))))


def test_bad_einsums(g):
    for equation, shapes in [("ij,jk", [(2, 2)] * 2), ("ij,jk->ik", [(2, 3), (2, 3)]),
                             ("ij,jk->ik", [(2, 1), (2, 3)]), ("ij->i", [(2,)]),
                             ("i->i", [(2, 2)]), ("ii->i", [(2, 3)]), ("...i->i", [(2, 2)]),
                             ("i,i->", [(2,)]), ("i,i,i->", [(2,)] * 3),
                             ("...,...->...", [(2,), (3,)])]:
        g.check("Einsum", [np.ones(shape) for shape in shapes], equation=equation, fails=True)
    for equation in ["i->j", "i->" + "i" * 40, "......->...", "i->i,", ""]:
        g.check("Einsum", [np.ones(1)], equation=equation, fails="INVALID_ARGUMENT",
                daemon_only=True)


def test_composition_of_functions(g, rng):
    for dtype, length in [(np.float32, 70_001), (np.float64, 9), (np.float16, 9), (np.float32, 0)]:
        g.check("_UnaryOpsComposition", values(rng, dtype, length),
                op_names=["Tanh", "Abs", "Exp", "Sqrt", "Neg", "Elu"])
    for names in [[], ["Mul"], ["IsNan"], ["Const"]]:
        g.check("_UnaryOpsComposition", 1.0, op_names=names, fails=True, daemon_only=True)


@pytest.mark.parametrize("activation", [[], ["Relu"], ["Relu6"], ["Elu"], ["LeakyRelu"], ["Tanh"],
                                        ["Sigmoid"]])
def test_fused_matmul(g, rng, activation):
    for left, right in BOTH_WAYS:
        g.check("_FusedMatMul", stored(whole(rng, np.float32, (3, 7)), left),
                stored(whole(rng, np.float32, (7, 5)), right), [values(rng, np.float32, 5)],
                transpose_a=left, transpose_b=right, fused_ops=["BiasAdd"] + activation,
                leakyrelu_alpha=0.3)


def test_fusions_that_stock_runs_only_with_onednn(g, rng):
    a, b, term = values(rng, np.float32, (3, 4, 4), -1, 1)
    x = (a @ b + term[0]).astype(np.float64)
    for fused, arguments, expected in [
            ("Add", [term], x + term),
            ("GeluExact", [], x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2)))),
            ("GeluApproximate", [],
             x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))))]:
        actual, = g.check("_FusedMatMul", a, b, [term[0]] + arguments,
                          fused_ops=["BiasAdd", fused], daemon_only=True)
        assert_same(expected.astype(np.float32), actual)


def test_bad_fusions(g):
    a = np.ones((2, 2), np.float32)
    g.check("_FusedMatMul", a, a, [np.ones(3, np.float32)], fused_ops=["BiasAdd"],
            fails="INVALID_ARGUMENT", daemon_only=True)
    g.check("_FusedMatMul", a, a, [a[0], a[0]], fused_ops=["BiasAdd"], fails=True)
    g.check("_FusedMatMul", a, a, [a[0]], fused_ops=["BiasAdd", "Softmax"], fails=True)


def test_onednn_fusions(g, rng):
    x = values(rng, np.float32, (2, 3, 19))
    g.check("_MklSwish", x)
    g.check("_MklFusedMish", x)
    g.check("_MklLayerNorm", x, x[0, 0], x[0, 1], epsilon=0.01, atol=1e-5)
    g.check("_MklLayerNorm", x, x[0, 0, :3], x[0, 1], fails=True)
    a, b, mask = whole(rng, np.float32, (3, 2, 2, 4, 4))
    g.check("_MklFusedBatchMatMulV2", a, b, [np.float32(0.5), mask[:, :1]], adj_y=True,
            fused_ops=["Mul", "Add"])
