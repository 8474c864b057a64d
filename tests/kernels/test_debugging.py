"""Ops that report on a tensor, a handle or the device."""

import numpy as np

from harness import FLOATS, REALS, values

MODES = [2, 3, 4, 5, 8]


def test_numeric_summary(g, rng):
    tensors = [values(rng, dtype, (3, 5)) for dtype in REALS + [np.bool_]]
    tensors += [np.array([np.nan, -np.inf, -np.inf, 0, -0.0, 2, -3], dtype) for dtype in FLOATS]
    tensors += [np.float32(np.inf), np.ones((2, 0), np.float32), np.ones((2, 1, 3, 1, 2, 1, 4, 5))]
    for tensor in tensors:
        for dtype in np.float32, np.float64:
            g.run(*[g.op("DebugNumericSummaryV2", tensor, tensor_debug_mode=mode, tensor_id=77,
                         output_dtype=dtype) for mode in MODES], exact=True)


def test_numeric_summary_refusals(g):
    g.check("DebugNumericSummaryV2", [1.0], fails="UNIMPLEMENTED")
    g.check("DebugNumericSummaryV2", [1.0], tensor_debug_mode=2, tensor_id=2**24)
    g.check("DebugNumericSummaryV2", [1.0], tensor_debug_mode=8, tensor_id=2**24 + 1)
    g.check("DebugNumericSummaryV2", [1.0], tensor_debug_mode=2, tensor_id=2**24 + 1, fails=True)


def test_sync_device(g):
    g.run(g.op("Identity", 1.0, after=[g.op("SyncDevice")]))


def test_only_anonymous_handles_are_counted(g):
    handles = [g.op("VarHandleOp", dtype=np.float32, shape=[], shared_name=name)
               for name in ("named", "cd2c89b7-88b7-44c8-ad83-06c2a9158347")]
    assert g.run(*[g.op("IsResourceHandleRefCounting", handle) for handle in handles]) == [0, 1]
