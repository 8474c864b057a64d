"""Tensor maps."""

import numpy as np
import pytest

from harness import STRING


def filled(g, entries):
    handle = g.op("EmptyTensorMap")
    for key, value in entries:
        handle = g.op("TensorMapInsert", handle, key, value)
    return handle


@pytest.mark.parametrize("dtype, keys", [(np.int32, [1, 2, 3]), (STRING, ["a", "ab", ""]),
                                         (np.float32, [0.5, 1.0, -1.0])])
def test_updates_leave_the_old_map(g, dtype, keys):
    first, second, absent = keys
    full = filled(g, [(first, [1.0]), (second, [2.0, 3.0]), (first, np.zeros((0, 2), np.float32))])
    erased = g.op("TensorMapErase", full, first, value_dtype=np.float32)
    g.run(*[g.op("TensorMapSize", handle) for handle in (full, erased)],
          *[g.op("TensorMapHasKey", handle, key) for handle in (full, erased) for key in keys],
          *[g.op("TensorMapLookup", full, key, value_dtype=np.float32) for key in (first, second)])

    def same_in_any_order(stock, daemon):
        assert sorted(stock[0]) == sorted(daemon[0])
    g.check("TensorMapStackKeys", full, key_dtype=dtype, compare=same_in_any_order)
    for op in "TensorMapLookup", "TensorMapErase":
        g.check(op, full, absent, value_dtype=np.float32, fails=True, message="non-existent")


def test_refusals(g):
    one = filled(g, [(1, 1.0)])
    g.check("TensorMapStackKeys", filled(g, []), key_dtype=np.int32, fails=True)
    g.check("TensorMapStackKeys", one, key_dtype=np.float32, fails=True)
    g.check("TensorMapSize", g.op("OptionalNone"), fails=True)
    for node in [g.op("TensorMapLookup", one, 1, value_dtype=np.int32),
                 g.op("TensorMapSize", filled(g, [(1, one)])),
                 g.op("TensorMapStackKeys", filled(g, [(1, 1), ([1], 1)]), key_dtype=np.int32),
                 g.op("ZerosLike", one), g.op("TensorListLength", one), one]:
        g.run(node, fails=True, daemon_only=True)
