"""Queues: order, padding, waiting, closing and cancelling."""

import numpy as np
import pytest

from harness import ALL_DTYPES, STRING, values
from harness.case import Plan


class Queue:
    """Builds the ops on one queue. `version` is "" for reference handles, or "V2"."""

    def __init__(self, g, kind="FIFO", version="V2", types=(np.int32,), shapes=((),), **attrs):
        self.g, self.version = g, version
        self.handle = g.op(f"{kind}Queue{version}", component_types=types, shapes=shapes, **attrs)
        self.types = ([np.int64] if kind == "Priority" else []) + list(types)

    def op(self, name, *inputs, **attrs):
        return self.g.op(f"Queue{name}{self.version}", self.handle, *inputs, **attrs)

    def put(self, *components, name="Enqueue"):
        return self.op(name, components, Tcomponents=self.types)

    def put_many(self, *components):
        return self.put(*components, name="EnqueueMany")

    def take(self, count=None, name="DequeueMany"):
        if count is None:
            return self.op("Dequeue", component_types=self.types)
        return self.op(name, count, component_types=self.types)

    def take_up_to(self, count):
        return self.take(count, "DequeueUpTo")

    def size(self, **options):
        return self.g.run(self.op("Size"), **options)[0]


@pytest.fixture(params=["", "V2"])
def version(request):
    return request.param


def blocked(g, node, **options):
    pending = g.start(targets=[node], **options) if not node.outputs else g.start(node, **options)
    pending.assert_blocked()
    return pending


def test_first_in_first_out(g, rng, version):
    shapes = [[(), (3,), (2, 0), (2, 2)][i % 4] for i in range(len(ALL_DTYPES))]
    queue = Queue(g, "FIFO", version, ALL_DTYPES, shapes)
    for batch in (5, 0, 9, 3):
        g.run(queue.put(*[values(rng, t, s) for t, s in zip(ALL_DTYPES, shapes)]))
        g.run(queue.put_many(*[values(rng, t, (batch, *s)) for t, s in zip(ALL_DTYPES, shapes)]))
        g.run(queue.take(), exact=True)
        g.run(queue.take(batch // 2), exact=True)
    assert queue.size() == 10
    assert not g.run(queue.op("IsClosed"))[0]
    g.run(queue.op("Close"))
    assert g.run(queue.op("IsClosed"))[0]
    g.run(queue.take(11), fails="OUT_OF_RANGE")
    g.run(queue.take_up_to(4), exact=True)
    assert len(g.run(queue.take_up_to(40), exact=True)[0]) == 6
    g.run(queue.take_up_to(1), fails="OUT_OF_RANGE")
    g.run(queue.take(), fails="OUT_OF_RANGE")
    g.run(queue.take(0))


def test_closed_queue_takes_nothing_more(g, version):
    queue = Queue(g, "FIFO", version)
    g.run(queue.op("Close"))
    g.run(queue.put(1), fails="CANCELLED")
    g.run(queue.put_many([1]), fails="CANCELLED")
    g.run(queue.put_many([]))
    g.run(queue.op("Close"), fails=True)
    g.run(queue.op("Close", cancel_pending_enqueues=True))


def test_queue_without_shapes(g):
    queue = Queue(g, shapes=[])
    g.run(queue.put([[1, 2]]))
    g.run(queue.put_many([3, 4]))
    g.run(queue.take(1), fails=True, message="specified shapes")
    for _ in range(3):
        g.run(queue.take())


def test_padding(g, rng, version):
    types, declared = [np.float32, STRING, np.int8], [(None, 2, None), (None,), ()]
    queue = Queue(g, "PaddingFIFO", version, types, declared)
    for a, b, c in [(1, 3, 2), (4, 1, 0), (0, 2, 5), (2, 2, 1), (3, 3, 3), (3, 3, 3)]:
        g.run(queue.put(*[values(rng, t, s) for t, s in zip(types, [(a, 2, b), (c,), ()])]))
    g.run(queue.put_many(*[values(rng, t, s) for t, s in zip(types, [(2, 1, 2, 4), (2, 3), (2,)])]))
    g.run(queue.put(np.zeros((1, 3, 1), np.float32), ["a"], 1), fails=True,
          message="got [1,3,1]")
    for count in (0, None, 3, 2):
        g.run(queue.take(count), exact=True)
    g.run(queue.op("Close"))
    g.run(queue.take_up_to(5), exact=True)


def test_shuffling_follows_the_seed(g, version):
    queue = Queue(g, "RandomShuffle", version, capacity=40, min_after_dequeue=5, seed=7, seed2=9)
    g.run(queue.put_many(np.arange(30, dtype=np.int32)))
    g.run(queue.take())
    g.run(queue.take(20))
    waiting = blocked(g, queue.take(8))
    assert queue.size() == 5
    g.run(queue.put_many(np.arange(100, 110, dtype=np.int32)))
    waiting.finish()
    waiting = blocked(g, queue.take_up_to(30))
    g.run(queue.op("Close"))
    assert len(waiting.finish()[0]) == 11


def test_priority_and_its_ties(g, rng, version):
    queue = Queue(g, "Priority", version)
    for count in (40, 7, 16):
        g.run(queue.put_many(rng.integers(-3, 4, count), values(rng, np.int32, count, 0, 10**6)))
        g.run(queue.put(0, count))
        g.run(queue.take())
        g.run(queue.take(count // 2))
    waiting = blocked(g, queue.take(33))
    assert queue.size() == 32
    g.run(queue.put(-9, 1))
    assert waiting.finish()[0][0] == -9
    g.run(queue.put([1], 1), fails=True)


def test_waiters_are_served_in_order(g):
    queue = Queue(g)
    waiting = [blocked(g, queue.take(count)) for count in (2, 1, 3)]
    g.run(queue.put_many([1, 2, 3, 4]))
    assert [pending.finish()[0].tolist() for pending in waiting[:2]] == [[1, 2], [3]]
    g.run(queue.op("Close"))
    waiting[2].finish(fails="OUT_OF_RANGE")
    assert g.run(queue.take())[0] == 4


def test_batches_larger_than_the_capacity(g):
    queue = Queue(g, capacity=2)
    putting = blocked(g, queue.put_many(list(range(9))))
    closing = blocked(g, queue.op("Close"))
    assert g.run(queue.take(8))[0].tolist() == list(range(8))
    putting.finish()
    closing.finish()
    assert queue.size() == 1


def test_close_can_cancel_pending_enqueues(g):
    queue = Queue(g, capacity=2)
    waiting = [blocked(g, node) for node in (queue.put_many([1, 2, 3]), queue.put(4))]
    g.run(queue.op("Close", cancel_pending_enqueues=True))
    for pending in waiting:
        pending.finish(fails="CANCELLED")
    g.run(queue.take_up_to(4))


def test_cancelled_op_takes_and_adds_nothing(g):
    queue = Queue(g, capacity=1)
    cancelled, next_in_line = blocked(g, queue.take()), blocked(g, queue.take())
    cancelled.cancel()
    g.run(queue.put(1))
    assert next_in_line.finish()[0] == 1
    g.run(queue.put(2))
    blocked(g, queue.put(3)).cancel()
    assert g.run(queue.take())[0] == 2 and queue.size() == 0


@pytest.mark.parametrize("kind", ["FIFO", "RandomShuffle"])
def test_cancelled_batch_is_undone(g, kind):
    """Stock loses the part that was dequeued, and keeps the part that was enqueued."""
    queue, alone = Queue(g, kind, capacity=4), dict(daemon_only=True)
    g.run(queue.put_many([1, 2]), **alone)
    blocked(g, queue.put_many([7, 8, 9]), **alone).cancel()
    taking = blocked(g, queue.take(9), **alone)
    g.run(queue.put_many([3, 4, 5]), **alone)
    taking.cancel()
    g.run(queue.op("Close"), **alone)
    left = g.run(queue.take_up_to(9), **alone)[0].tolist()
    assert (left if kind == "FIFO" else sorted(left)) == [1, 2, 3, 4, 5]


def test_cancellations_racing_with_enqueues(g, rng):
    """A step that is cancelled just after its dequeue loses that batch, but no other."""
    queue, total = Queue(g, capacity=3, shared_name="contested"), 600
    plan = Plan([queue.take(5)], [], announces_start=False)
    putting = g.start(targets=[queue.put_many(np.arange(total, dtype=np.int32))], daemon_only=True)
    steps = [plan.step(g.daemon, {}) for _ in range(2 * total // 5)]
    doomed = set(rng.choice(len(steps), len(steps) // 2, replace=False))
    for position, step in enumerate(steps):
        step.start()
        if position - 2 in doomed:
            steps[position - 2].clean_up()
    putting.finish()
    g.run(queue.op("Close"), daemon_only=True)
    outcomes = [step.finish() for step in steps]
    batches = sorted(outcome.values[0].tolist() for outcome in outcomes if outcome.code == "OK")
    assert all(batch == list(range(batch[0], batch[0] + 5)) and batch[0] % 5 == 0
               for batch in batches)
    assert len({batch[0] for batch in batches}) == len(batches) > 0
    aborted = {position for position, outcome in enumerate(outcomes)
               if outcome.code not in ("OK", "OUT_OF_RANGE")}
    assert aborted <= doomed and len(batches) + len(aborted) >= total // 5
    assert queue.size(daemon_only=True) == 0


def test_a_misshapen_batch_is_described_whole(g):
    queue = Queue(g, "PaddingFIFO", shapes=[[None, 3]])
    g.run(queue.put_many(np.zeros((2, 1, 4), np.int32)), fails=True,
          message="Expected [2,?,3], got [2,1,4]")


def test_waiter_fails_when_its_queue_is_deleted(g):
    queue = Queue(g, shared_name="doomed")
    waiting = blocked(g, queue.take(), daemon_only=True)
    g.check("DestroyResourceOp", queue.handle, daemon_only=True)
    waiting.finish(fails="CANCELLED", message="deleted")


def test_entry_does_not_follow_a_reference_variable(g):
    queue, variable = Queue(g, shapes=[(2,)]), g.op("VariableV2", shape=[2], dtype=np.int32)
    for node in (g.op("Assign", variable, [1, 2]), queue.put(variable),
                 g.op("AssignAdd", variable, [10, 10])):
        g.run(node, daemon_only=True)
    assert g.run(queue.take(), daemon_only=True)[0].tolist() == [1, 2]


def test_shared_queue_must_be_declared_alike(g):
    shared = dict(shared_name="shared", capacity=3)
    g.run(Queue(g, **shared).put(5))
    assert Queue(g, version="", **shared).size() == 1
    assert Queue(g, capacity=3).size() == 0
    for other in [dict(capacity=4), dict(types=[np.int64]), dict(shapes=[(1,)]), dict(shapes=[]),
                  dict(kind="RandomShuffle"), dict(types=[np.int32] * 2, shapes=[()] * 2)]:
        g.run(Queue(g, **{**shared, **other}).op("Size"), fails=True)


def test_older_handle_to_a_newer_queue(g):
    queue = Queue(g, shared_name="real")
    g.run(queue.put(5))
    assert g.check("QueueSize", g.op("FakeQueue", queue.handle))[0] == 1


def test_bad_declarations(g):
    for bad in [dict(shapes=[(), ()]), dict(shapes=[(None,)]), dict(kind="PaddingFIFO", shapes=[]),
                dict(kind="PaddingFIFO", shapes=[None]),
                dict(kind="RandomShuffle", capacity=3, min_after_dequeue=3),
                dict(kind="RandomShuffle", min_after_dequeue=-1)]:
        g.run(Queue(g, **bad).op("Size"), fails=True)


def test_bad_transfers_change_nothing(g):
    queue = Queue(g, types=[np.int32, np.float32], shapes=[(), (2,)])
    g.run(queue.put(1, [1, 2]))
    for bad in [queue.put(1, [1, 2, 3]), queue.put_many([1, 2], [[1, 2]]), queue.take(-1),
                queue.op("Enqueue", [1]), queue.op("Enqueue", [1, [1, 2]]),
                queue.op("Dequeue", component_types=[np.int32]),
                queue.op("Dequeue", component_types=[np.int32, np.int32]),
                queue.op("Dequeue", component_types=queue.types, timeout_ms=5)]:
        g.run(bad, fails=True)
    g.run(queue.put_many(1, 2.0), fails=True, daemon_only=True)
    assert queue.size() == 1


def test_endless_empty_rows_are_refused(g):
    queue = Queue(g, shapes=[(0,)])
    g.run(queue.put_many(g.empty(np.int32, [2**40, 0])), fails=True, daemon_only=True)
    assert queue.size() == 0
