"""Ops that only a client's passes put into graphs, and twins of plain ones."""

import numpy as np
import pytest

import tfra
from harness import STRING, values

F = np.float32


def same(g, twin, plain, *inputs, **attrs):
    for got, wanted in zip(g.check(twin, *inputs, daemon_only=True, **attrs),
                           g.check(plain, *inputs, **attrs), strict=True):
        np.testing.assert_array_equal(got, wanted)


def test_renamed_ops_are_their_twins(g, rng):
    a, cube = values(rng, F, (3, 3)), values(rng, F, (2, 3, 3))
    same(g, "_MklMatMul", "MatMul", a, a, transpose_b=True)
    same(g, "_MklBatchMatMul", "BatchMatMul", cube, cube, adj_x=True)
    same(g, "_MklBatchMatMulV2", "BatchMatMulV2", cube, a)
    same(g, "_MklEinsum", "Einsum", [cube, a], equation="bij,jk->bki")
    same(g, "_MklSoftmax", "Softmax", a)
    same(g, "_MklTranspose", "Transpose", cube, [2, 0, 1])
    same(g, "_MklConjugateTranspose", "ConjugateTranspose", a.astype(np.complex64) * 1j, [1, 0])
    same(g, "_MklNativeFusedMatMul", "_FusedMatMul", a, a, [a[0]], fused_ops=["BiasAdd", "Relu"])
    same(g, "_HostCast", "Cast", a, DstT=np.float64)
    same(g, "XlaClusterOutput", "Identity", a)
    negate = g.function([F], lambda f, x: [f.op("Neg", x)])
    double = g.function([F], lambda f, x: [f.op("AddV2", x, x)])
    is_small = g.function([F], lambda f, x: [f.op("Less", x, F(9))])
    same(g, "_If", "If", True, [a], Tout=[F], then_branch=negate, else_branch=double)
    same(g, "_While", "While", [F(1)], cond=is_small, body=double)


def test_renamed_batch_normalisations(g, rng):
    x, ones = rng.random((2, 3, 3, 2), F), np.ones(2, F)
    for version in "", "V2", "V3":
        forward = f"FusedBatchNorm{version}"
        backward = f"FusedBatchNormGrad{version}"
        saved = [ones] * (4 if version == "V3" else 3)
        for op, inputs in (forward, [x, *[ones] * 4]), (backward, [x, x, *saved]):
            np.testing.assert_equal(g.check(f"_MklNative{op}", *inputs, daemon_only=True),
                                    g.check(op, *inputs, daemon_only=True))
    fused, plain = (g.check(op, x, *[ones] * 4, [], activation_mode="Relu", daemon_only=True)
                    for op in ("_MklNativeFusedBatchNormEx", "_FusedBatchNormEx"))
    np.testing.assert_equal(fused, plain)


def test_a_cluster_runs_uncompiled(g):
    subtract = g.function([F, F], lambda f, x, y: [f.op("Sub", x, y)])
    for must_compile in False, True:
        key, compiled = g.op("_XlaCompile", [F(5)], [F(2)], [], must_compile=must_compile,
                             function=subtract)
        assert g.run(compiled, daemon_only=True) == [must_compile]
    assert g.check("_XlaRun", [F(2)], key, Tresults=[F], daemon_only=True) == [3]
    g.check("_XlaRun", [F(2)], "forged", Tresults=[F], fails="INVALID_ARGUMENT", daemon_only=True)
    assert g.check("XlaLaunch", [F(5)], [F(2)], [], Tresults=[F], function=subtract,
                   daemon_only=True) == [3]
    assert g.check("XlaLaunchV2", [F(5), F(2)], Tresults=[F], constants=[0], resources=[],
                   function=subtract, daemon_only=True) == [3]
    dead, live = g.op("Switch", F(7), True)
    assert g.check("_XlaMerge", dead, live, daemon_only=True) == [7]


def test_parallel_concat_in_pieces(g):
    start = g.op("_ParallelConcatStart", shape=[2, 2], dtype=F)
    updates = [g.op("_ParallelConcatUpdate", start, F([[i, 5]]), loc=i) for i in range(2)]
    assert g.run(g.op("Identity", start, after=updates))[0].tolist() == [[0, 5], [1, 5]]
    g.check("_ParallelConcatUpdate", start, F([[1, 2]]), loc=2, fails=True, daemon_only=True)
    g.check("_ParallelConcatUpdate", F([[0]]), F([[1]]), loc=0, fails=True, daemon_only=True)


def test_a_scoped_allocation_is_joined_and_split(g):
    parts, names = [F([1, 2, 3]), F([[4], [5]])], dict(sa_name="s", id=1)
    backing = g.op("_ScopedAllocator", shapes=[[3], [2, 1]], shape=[18], T=F,
                   expected_call_count=2, **names)
    joined = g.op("_ScopedAllocatorConcat", backing, parts, shape=[18], **names)
    first, second = g.check("_ScopedAllocatorSplit", g.op("Neg", joined), parts,
                            shapes=[[3], [2, 1]], daemon_only=True, **names)
    assert (first.tolist(), second.tolist()) == ([-1, -2, -3], [[-4], [-5]])
    g.check("_ScopedAllocatorConcat", backing, parts, shape=[17], fails=True, daemon_only=True,
            **names)


def test_integers_are_hashed_as_their_text(g):
    numbers = np.int64([0, -7, 2**62])
    wanted = g.check("StringToHashBucketFast", g.op("AsString", numbers), num_buckets=1000)
    got = g.check("_TensorToHashBucketFast", numbers, num_buckets=1000, daemon_only=True)
    np.testing.assert_array_equal(got, wanted)


def test_a_temporary_variable_is_declared_once(g):
    first, second = (g.op("TemporaryVariable", shape=[1], dtype=F, var_name="t") for _ in "ab")
    g.run(targets=[g.op("Assign", each, F([1])) for each in (first, second)],
          fails="ALREADY_EXISTS")


def test_a_read_lets_the_assignment_beside_it_go_first(g):
    variable = g.op("VariableV2", shape=[300, 300], dtype=F, name="v")
    ones = g.op("Fill", [300, 300], F(1))
    assign = g.op("Assign", variable, g.op("MatMul", ones, ones))
    (read,) = g.run(g.op("Identity", variable), targets=[assign], daemon_only=True)
    assert (read == 300).all()
    other = g.op("VariableV2", shape=[], dtype=F, name="w")
    g.check("Assign", other, g.op("Neg", other), fails="FAILED_PRECONDITION")


@pytest.mark.parametrize("prefix", tfra.PREFIXES)
def test_tfras_twins(g, rng, prefix):
    def alike(twin, plain, *inputs, **attrs):
        np.testing.assert_equal(g.check(twin, *inputs, daemon_only=True, **attrs),
                                g.check(plain, *inputs, **attrs))

    for dtype in F, np.bool_, np.int8, STRING:
        rows = values(rng, dtype, (5, 3))
        alike(f"{prefix}DynamicPartition", "DynamicPartition", rows, [2, 0, 2, 2, 0],
              num_partitions=4)
        for twin in "DynamicStitch", "DynamicStitchFast", "ParallelDynamicStitch":
            alike(prefix + twin, "DynamicStitch", [[4, 0], [1, 3, 2]], [rows[:2], rows[2:]])
    segments = values(rng, F, (5, 3)), np.int64([4, 0, 0, 2]), [0, 0, 2, 2]
    alike(f"{prefix}SparseSegmentSum", "SparseSegmentSum", *segments)
    alike(f"{prefix}SparseSegmentSumWithNumSegments", "SparseSegmentSumWithNumSegments",
          *segments, 5)
    alike("TfraSparseFillEmptyRows", "SparseFillEmptyRows", [[0, 1], [3, 0]], F([1, 2]), [5, 2], 9)

    refused = dict(fails="INVALID_ARGUMENT", daemon_only=True)
    g.check(f"{prefix}DynamicPartition", F([1]), [2], num_partitions=2, **refused)
    g.check(f"{prefix}DynamicStitchFast", [[-1]], [F([1])], **refused)
    g.check(f"{prefix}SparseSegmentSum", F([1]), [1], [0], **refused)
