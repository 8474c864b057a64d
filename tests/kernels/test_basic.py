"""Constants, and the ops that pass their inputs on."""

import numpy as np
import pytest

from harness import ALL_DTYPES, QUANTIZED, shapes, values
from harness.tensors import TensorProto


def test_const(g, rng):
    for dtype in ALL_DTYPES + QUANTIZED:
        for shape in shapes(rng):
            g.run(g.const(values(rng, dtype, shape, special=True)), exact=True)


@pytest.mark.parametrize("dtype, listed", [
    ("DT_FLOAT", dict(float_val=[1.5, 2.5])), ("DT_FLOAT", {}), ("DT_INT8", dict(int_val=[-3])),
    ("DT_HALF", dict(half_val=[0x3C00, 0x4000])), ("DT_STRING", dict(string_val=[b"a", b"b"])),
    ("DT_COMPLEX64", dict(scomplex_val=[1, 2])), ("DT_BOOL", dict(bool_val=[False, True])),
])
def test_const_repeats_its_last_value(g, dtype, listed):
    g.run(g.const(TensorProto(dtype=dtype, tensor_shape=dict(dim=[dict(size=5)]), **listed)))


def test_const_ignores_values_beyond_its_shape(g):
    for dtype, listed in [("DT_STRING", dict(string_val=[b"a", b"b", b"c"])),
                          ("DT_FLOAT", dict(float_val=[1, 2, 3])),
                          ("DT_INT64", dict(int64_val=[1, 2, 3]))]:
        for dims in [[0, 4], [2], []]:
            shape = dict(dim=[dict(size=size) for size in dims])
            g.run(g.const(TensorProto(dtype=dtype, tensor_shape=shape, **listed)))


def test_const_that_contradicts_itself(g):
    g.check("Const", value=np.float32(1), dtype=np.int32, fails=True)
    short = TensorProto(dtype="DT_FLOAT", tensor_shape=dict(dim=[dict(size=2)]),
                        tensor_content=b"1234")
    g.run(g.const(short), fails=True)


def test_empty_const_of_a_huge_shape(g):
    g.run(g.empty(np.float32, [0, 2**29, 2**29]))
    # Unlike stock, the daemon bounds the other dimensions' product, so that kernels may form it.
    g.run(g.empty(np.float32, [0, 2**30, 2**30]), daemon_only=True, fails="INVALID_ARGUMENT")


@pytest.mark.parametrize("op", ["Identity", "Snapshot", "StopGradient", "PreventGradient"])
def test_value_is_passed_on(g, rng, op):
    for dtype in ALL_DTYPES:
        for shape in [(), (0, 2), (3, 11)]:
            g.check(op, values(rng, dtype, shape, special=True), exact=True)


def test_a_variable_is_not_guaranteed_constant(g):
    g.check("GuaranteeConst", 1.0)
    handle = g.op("VarHandleOp", dtype=np.float32, shape=[], shared_name="v")
    g.run(g.op("VarIsInitializedOp", g.op("GuaranteeConst", handle)), fails="INVALID_ARGUMENT",
          message="cannot be a resource variable")


def test_identity_n(g, rng):
    g.check("IdentityN", [values(rng, dtype, (2, 3)) for dtype in ALL_DTYPES], exact=True)


def test_no_op_orders_nodes(g):
    g.run(g.op("Identity", 1.0, after=[g.op("NoOp")]))
    g.run(targets=[g.op("NoOp", after=[g.const(1), g.const(2)])])


def test_placeholder_with_default(g, rng):
    for dtype in ALL_DTYPES:
        g.check("PlaceholderWithDefault", values(rng, dtype, (2, 3)), shape=[None, 3], exact=True)


@pytest.mark.parametrize("op", ["Placeholder", "PlaceholderV2"])
def test_placeholder_must_be_fed(g, op):
    g.check(op, dtype=np.float32, shape=[None, 2], fails="INVALID_ARGUMENT",
            message="float and shape [?,2]")


def test_fed_values_come_back(g, rng):
    for dtype in ALL_DTYPES:
        fed = g.input(dtype)
        passed = g.op("Identity", fed)
        for shape in [(), (0,), (5, 7)]:
            g.run(passed, feeds={fed: values(rng, dtype, shape)}, exact=True)
