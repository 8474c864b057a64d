"""The limits in docs/limits.md that only a real connection can reach."""

import queue

import schema
import wire

MIB = 1 << 20
PENDING_CALLS = 20000


def stub(task, method):
    return task.worker.channel.unary_unary(f"/tensorflow.WorkerService/{method}")


def test_a_small_request_is_limited(start):
    def request_of(size):
        request = schema.message("tensorflow.CleanupAllRequest")(container=["x" * (size - 5)])
        assert request.ByteSize() == size
        return stub(task, "CleanupAll").future(request.SerializeToString(), timeout=120)

    task = start()
    assert wire.outcome(request_of(16 * MIB)) == "OK"
    refused = request_of(16 * MIB + 1)
    assert wire.outcome(refused) == "RESOURCE_EXHAUSTED" and str(16 * MIB) in refused.details()
    task.stop()


def test_pending_calls_are_limited(start):
    task, ended = start('server = { memory_limit = "256M"; };'), queue.SimpleQueue()
    request = schema.message("tensorflow.RecvTensorRequest")(
        step_id=1, rendezvous_key=task.worker.key("a")).SerializeToString()
    receive = stub(task, "RecvTensor")
    calls = [receive.future(request) for _ in range(PENDING_CALLS + 1)]
    for call in calls:
        call.add_done_callback(ended.put)

    refused = ended.get(timeout=120)
    assert wire.outcome(refused) == "RESOURCE_EXHAUSTED"
    assert f"more than {PENDING_CALLS} calls are waiting" in refused.details()
    task.until("stats", lambda stats: stats["receives_waiting"] == PENDING_CALLS)

    for call in calls:
        call.cancel()
    task.until("stats", lambda stats: stats["receives_waiting"] == 0)
    assert task.worker.outcome("GetStatus") == "OK"
    task.stop()
