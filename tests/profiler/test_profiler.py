"""ProfilerService from a bare client."""

import grpc
import tensorflow.compat.v1 as tf

import schema
from cluster import method_in, until


def call(task, method, **fields):
    request, response, _ = schema.method(path := f"/tensorflow.ProfilerService/{method}")
    stub = grpc.insecure_channel(task.address).unary_unary(path, request.SerializeToString,
                                                           response.FromString)
    return stub.future(request(**fields), timeout=60)


def test_a_trace_has_kernels_calls_and_waits(start, tmp_path):
    task = start()
    fields = dict(opts=dict(duration_ms=60_000), repository_root=str(tmp_path), host_name="h:1")
    calls = {name: call(task, "Profile", session_id=name, **fields) for name in "ab"}
    (refused,) = until(lambda: [name for name in calls if calls[name].done()])
    taken = "a" if refused == "b" else "b"
    assert calls[refused].code().name == "ALREADY_EXISTS"

    def build():
        queue = tf.FIFOQueue(1, [tf.float32])
        queue.dequeue(name="take"), queue.enqueue(tf.exp(1.0, name="grow"))
    task.run(build).result()
    task.until("stats", lambda stats: method_in(stats, "RunGraph")["calls"])
    call(task, "Terminate", session_id=taken).result()
    assert not calls[taken].result().empty_trace

    space = schema.message("tensorflow.profiler.XSpace").FromString(
        (tmp_path / taken / "h_1.xplane.pb").read_bytes())
    (plane,) = space.planes
    events = {(line.name.partition(" ")[2], plane.event_metadata[event.metadata_id].name)
              for line in plane.lines for event in line.events}
    assert events >= {("", "grow:Exp"), ("calls", "RunGraph:call"),
                      ("waits", "take:QueueDequeueV2")}
    task.stop()


def test_it_keeps_to_the_storage_roots_which_a_reload_changes(start, tmp_path, tmp_path_factory):
    task, other = start(), tmp_path_factory.mktemp("other")
    fields = dict(duration_ms=1, repository_root=str(other), session_id="s", host_name="h")
    assert call(task, "Profile", **fields).code().name == "PERMISSION_DENIED"
    task.reconfigure(f'[ "{tmp_path}" ]', f'[ "{other}" ]')
    assert call(task, "Profile", **fields).result().empty_trace
    assert (other / "s/h.xplane.pb").exists()
