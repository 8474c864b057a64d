"""Conditional accumulators and mutexes."""

import numpy as np
import pytest

from harness import values

DTYPES = [np.float16, np.float32, np.float64]


def step(number):
    return np.int64(number)


@pytest.mark.parametrize("prefix", ["", "Resource"])
def test_dense(g, rng, prefix):
    for dtype in DTYPES:
        for shape, reduction in [((), "MEAN"), ((3, 11), "MEAN"), ((0,), "MEAN"), ((5,), "SUM")]:
            handle = g.op(prefix + "ConditionalAccumulator", dtype=dtype, shape=None,
                          reduction_type=reduction)

            def check(name, *inputs, **keywords):
                return g.check(f"{prefix}Accumulator{name}", handle, *inputs, **keywords)

            g.run(targets=[handle])
            check("SetGlobalStep", step(4))
            for local_step in (4, 3, 9, 4):
                check("ApplyGradient", step(local_step), values(rng, dtype, shape))
            assert check("NumAccumulated")[0] == 3
            check("TakeGradient", 2, dtype=dtype)
            check("ApplyGradient", step(4), values(rng, dtype, shape))
            assert check("NumAccumulated")[0] == 0


def test_taking_waits_for_enough_gradients(g):
    handle = g.op("ConditionalAccumulator", dtype=np.float32, shape=[2], shared_name="gradients")
    take = g.op("AccumulatorTakeGradient", handle, 2, dtype=np.float32)
    cancelled = g.start(take)
    g.check("AccumulatorApplyGradient", handle, step(0), [1.0, 2.0])
    cancelled.cancel()
    waiting = g.start(take)
    waiting.assert_blocked()
    g.check("AccumulatorApplyGradient", handle, step(0), [3.0, 6.0])
    assert waiting.finish()[0].tolist() == [2, 4]


def test_applying_leaves_the_gradient_alone(g):
    handle = g.op("ConditionalAccumulator", dtype=np.float32, shape=[2], shared_name="gradients")
    apply = g.op("AccumulatorApplyGradient", handle, step(0), [1.0, 2.0])
    for _ in range(3):
        g.run(apply)
    assert g.check("AccumulatorTakeGradient", handle, 3, dtype=np.float32)[0].tolist() == [1, 2]


def test_bad_dense_gradients(g):
    handle = g.op("ConditionalAccumulator", dtype=np.float32, shape=[None], shared_name="gradients")
    g.check("AccumulatorApplyGradient", handle, step(0), 1.0, fails=True)
    g.check("AccumulatorApplyGradient", handle, step(0), [1.0])
    g.check("AccumulatorApplyGradient", handle, step(0), [1.0, 2.0], fails=True,
            message="Shape mismatch")
    g.check("AccumulatorTakeGradient", handle, 0, dtype=np.float32, fails=True)
    for op, inputs, attrs in [
            ("AccumulatorApplyGradient", (step(0), np.ones(1)), {}),
            ("AccumulatorApplyGradient", (np.zeros(2, np.int64), [1.0]), {}),
            ("AccumulatorTakeGradient", (1,), dict(dtype=np.float64)),
            ("SparseAccumulatorTakeGradient", (1,), dict(dtype=np.float32))]:
        g.check(op, handle, *inputs, **attrs, fails="INVALID_ARGUMENT", daemon_only=True)
    assert g.check("AccumulatorNumAccumulated", handle)[0] == 1


def apply_sparse(g, handle, indices, rows, shape=None, **options):
    g.check("SparseAccumulatorApplyGradient", handle, step(0), indices, rows, shape or [],
            has_known_shape=shape is not None, **options)


def test_sparse(g, rng):
    batches = [[0, 3, 7], [], [3, 4], [9, 3, 3, 0], [1]]
    for dtype in DTYPES:
        for shape, tail, reduction in [([10, 3], (3,), "MEAN"), (None, (), "MEAN"),
                                       ([None, 2], (2, 5), "SUM")]:
            handle = g.op("SparseConditionalAccumulator", dtype=dtype, shape=shape,
                          reduction_type=reduction)
            waiting = g.start(g.op("SparseAccumulatorTakeGradient", handle, len(batches),
                                   dtype=dtype))
            for indices in batches:
                apply_sparse(g, handle, indices, values(rng, dtype, (len(indices), *tail)),
                             [10, *tail] if indices else None)
            waiting.finish()


def test_bad_sparse_gradients(g):
    handle = g.op("SparseConditionalAccumulator", dtype=np.float32, shape=[4, None],
                  shared_name="rows")
    row = [[1.0, 2.0]]
    for bad in [([4], row), ([0, 1], row), ([[0]], row), ([0], 1.0), ([0], [1.0]),
                ([0], row, [5, 2]), ([0], row, [4])]:
        apply_sparse(g, handle, *bad, fails=True)
    apply_sparse(g, handle, [3], row)
    apply_sparse(g, handle, [3], [[1.0]], fails=True)
    g.check("SparseAccumulatorTakeGradient", handle, 1, dtype=np.float32)


def critical_section(g, body):
    lock = g.op("MutexLock", g.op("MutexV2", shared_name="section"))
    return g.op("ConsumeMutexLock", lock, after=body(lock))


def test_mutex_admits_one_step_at_a_time(g):
    gate = g.op("FIFOQueueV2", component_types=[np.int32], shared_name="gate")
    inside = g.op("FIFOQueueV2", component_types=[np.int32], shared_name="inside")

    def hold_until_released(lock):
        entered = g.op("QueueEnqueueV2", inside, [1], after=lock)
        return g.op("QueueDequeueV2", gate, component_types=[np.int32], after=entered)

    holder = g.start(targets=[critical_section(g, hold_until_released)])
    g.check("QueueDequeueV2", inside, component_types=[np.int32])
    waiting = [g.start(targets=[critical_section(g, lambda lock: [])]) for _ in range(2)]
    for pending in waiting:
        pending.assert_blocked()
    g.check("QueueEnqueueV2", gate, [1])
    for pending in (holder, *waiting):
        pending.finish()


def test_mutex_outlives_cancelled_holders_and_waiters(g):
    never = g.op("FIFOQueueV2", component_types=[np.int32], shared_name="never")
    section = critical_section(g, lambda lock: g.op("QueueDequeueV2", never, after=lock,
                                                    component_types=[np.int32]))
    steps = []
    for _ in range(3):
        steps.append(g.start(targets=[section], daemon_only=True))
        steps[-1].assert_blocked()
    for position in (1, 0, 2):
        steps[position].cancel()
    g.run(critical_section(g, lambda lock: []), daemon_only=True)


def test_failure_inside_releases_the_mutex(g):
    failing = critical_section(g, lambda lock: g.op("RandomUniformInt", [1], 1, 0, after=lock))
    g.run(failing, fails=True)
    g.run(critical_section(g, lambda lock: []))
    g.check("ConsumeMutexLock", g.op("OptionalNone"), fails=True)
