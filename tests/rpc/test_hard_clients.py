"""Clients that are wrong, greedy or gone: each gets a clear answer, and the daemon serves on."""

import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import cluster
import http2
import schema
import wire
from cluster import method_in

MIB = 1 << 20
PEER = "/job:worker/replica:0/task:0/device:CPU:0"

# Parks receives until it is killed.
WAITING_CLIENT = """
import sys, grpc
stub = grpc.insecure_channel(sys.argv[1]).unary_unary("/tensorflow.WorkerService/RecvTensor")
calls = [stub.future(bytes.fromhex(sys.argv[2])) for _ in range(1000)]
sys.stdin.read()
"""


def variable(name, shape):
    return tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=shape, shared_name=name)


def read(task, name):
    def build():
        task.send(tf.raw_ops.ReadVariableOp(resource=variable(name, None), dtype=tf.float32), "v")
    reply = task.worker.start("RunGraph", 120, graph_handle=task.register(build),
                              step_id=next(task.worker.steps), recv_key=[task.worker.key("v")])
    return np.frombuffer(reply.result().recv[0].tensor.tensor_content, np.float32)


def failure(call):
    return wire.outcome(call), call.details()


def raw(task, method, body, **options):
    stub = task.worker.channel.unary_unary(f"/tensorflow.WorkerService/{method}")
    return stub.future(body, timeout=120, **options)


def as_peer(task, reply):
    """Serves RecvTensor at the cluster's worker address. `reply` is given the request's bytes."""
    handler = grpc.method_handlers_generic_handler("tensorflow.WorkerService", {
        "RecvTensor": grpc.unary_unary_rpc_method_handler(lambda request, _: reply(request))})
    server = grpc.server(ThreadPoolExecutor(64), [handler], options=wire.UNLIMITED)
    server.add_insecure_port(task.cluster.spec["worker"][0])
    server.start()
    return server


def test_bad_requests_leave_the_variables_whole(start):
    task = start('server = { memory_limit = "256M"; };')
    task.assign({"kept": [1.0, 2.0]})
    feed = task.register(lambda: task.send(task.receive(tf.float32, "x"), "y"))

    def fed(**tensor):
        return task.worker.start("RunGraph", graph_handle=feed, step_id=next(task.worker.steps),
                                 send=[dict(name=task.worker.key("x"), tensor=tensor)])

    def scatter():
        tf.raw_ops.ResourceScatterAdd(resource=variable("kept", None), indices=[0, 2], updates=1.0)

    def huge():
        tf.raw_ops.AssignVariableOp(resource=variable("kept", None),
                                    value=tf.fill(tf.identity([1 << 30]), 1.0))

    three = dict(dim=[dict(size=3)])
    for call, code, words in [
        (raw(task, "RunGraph", b"\xff\xff"), "INVALID_ARGUMENT", "malformed"),
        (raw(task, "RecvTensor", b"\x12\x03a\0b"), "INVALID_ARGUMENT", "NUL"),
        (raw(task, "CleanupAll", bytes(32 * MIB), compression=grpc.Compression.Gzip),
         "RESOURCE_EXHAUSTED", "limit"),
        (fed(dtype="DT_FLOAT", tensor_shape=three, tensor_content=b"1234"),
         "INVALID_ARGUMENT", "[3] cannot have 4 bytes"),
        (fed(dtype="DT_INT32"), "INVALID_ARGUMENT", "int32, but the graph declares float"),
        (task.run(scatter), "INVALID_ARGUMENT", "= 2 is not in [0, 2)"),
        (task.run(huge), "RESOURCE_EXHAUSTED", "server.memory_limit"),
    ]:
        assert wire.outcome(call) == code and words in call.details(), failure(call)
    assert list(read(task, "kept")) == [1, 2]
    task.stop()


def test_damaged_requests_get_an_answer(start):
    task, dice = start('server = { memory_limit = "256M"; };'), random.Random(3)
    graph = task.worker.graph(task.worker.sending(a=1.5))
    whole = schema.message("tensorflow.RegisterGraphRequest")(graph_def=graph).SerializeToString()
    seen = set()
    for _ in range(500):
        body = bytearray(whole)
        body[dice.randrange(len(body))] = dice.randrange(256)
        seen.add(wire.outcome(raw(task, "RegisterGraph", bytes(body))))
    assert seen == {"OK", "INVALID_ARGUMENT", "NOT_FOUND"}
    task.stop()


def test_handles_from_before_a_restart_name_nothing(start):
    before = start()
    stale = before.worker.register(before.worker.sending(a=1))
    before.stop()
    task = start()
    task.worker.register(task.worker.sending(a=1))
    key = task.worker.key("a", before.worker.incarnation)
    assert task.worker.incarnation not in (0, before.worker.incarnation)
    assert task.worker.outcome("RunGraph", graph_handle=stale, step_id=1) == "ABORTED"
    assert task.worker.outcome("RecvTensor", rendezvous_key=key, step_id=1) == "ABORTED"


@pytest.mark.parametrize("pulled, clients, limit",
                         [(False, 64, 256), (True, 64, 256), (False, 24, 64)])
def test_many_large_pushes_wait_their_turn(start, pulled, clients, limit):
    task = start(f'server = {{ memory_limit = "{limit}M"; compute_threads = 1; }};',
                 {"ps": 1, "worker": 1})
    count = 4 * MIB
    task.run(lambda: tf.raw_ops.AssignVariableOp(
        resource=variable("sum", [count]), value=tf.fill([count], 0.0))).result()
    graph = task.register(lambda: tf.raw_ops.AssignAddVariableOp(
        resource=variable("sum", [count]), value=task.receive(tf.float32, "x", pulled and PEER)))
    ones = dict(dtype="DT_FLOAT", tensor_shape=dict(dim=[dict(size=count)]),
                tensor_content=np.ones(count, np.float32).tobytes())
    pushed = schema.message("tensorflow.RecvTensorResponse")(tensor=ones).SerializeToString()
    peer = as_peer(task, lambda _: pushed)
    feeds = [] if pulled else [dict(name=task.worker.key("x"), tensor=ones)]

    steps = [task.worker.start("RunGraph", 300, graph_handle=graph, step_id=step, send=feeds)
             for step in range(clients)]
    assert task.ask("status")["state"] == "serving"
    assert set(map(wire.outcome, steps)) == {"OK"}
    assert task.is_sanitized() or task.resident("VmHWM") < (limit + 144) * MIB
    assert set(read(task, "sum")) == {clients}
    peer.stop(0)
    task.stop()


def test_96_megabytes_pass_both_ways_and_past_a_proxy(start, monkeypatch):
    for name in ("http_proxy", "https_proxy", "grpc_proxy"):
        monkeypatch.setenv(name, "http://" + cluster.free_address())
    monkeypatch.setattr(wire, "UNLIMITED", [*wire.UNLIMITED, ("grpc.enable_http_proxy", 0)])
    task = start(jobs={"ps": 1, "worker": 1})
    content = np.arange(24_000_000, dtype=np.int32).tobytes()
    sent = schema.message("tensorflow.RecvTensorResponse")(tensor=dict(
        dtype="DT_INT32", tensor_shape=dict(dim=[dict(size=24_000_000)]), tensor_content=content))
    peer = as_peer(task, lambda _: sent.SerializeToString())
    graph = task.register(lambda: task.send(task.receive(tf.int32, "x", PEER), "y"))
    task.worker.start("RunGraph", 120, graph_handle=graph, step_id=1).result()
    back = task.worker.start("RecvTensor", 120, step_id=1, rendezvous_key=task.worker.key("y"))
    assert back.result().tensor.tensor_content == content
    peer.stop(0)
    task.stop()


def test_a_peer_that_is_down_or_talks_nonsense_is_named(start):
    task = start(jobs={"ps": 1, "worker": 1})

    def pull():
        return failure(task.run(lambda: task.receive(tf.int32, "x", PEER)))

    code, message = pull()
    assert code == "UNAVAILABLE" and "/job:worker/replica:0/task:0" in message
    peer = as_peer(task, lambda _: b"\x0a\x05\x08")
    code, message = pull()
    assert code == "INVALID_ARGUMENT" and "malformed" in message
    peer.stop(0)
    task.stop()


def test_a_client_dies_with_a_thousand_receives_pending(start):
    task = start()
    request = schema.message("tensorflow.RecvTensorRequest")(
        step_id=1, rendezvous_key=task.worker.key("a"))
    with subprocess.Popen([sys.executable, "-c", WAITING_CLIENT, task.cluster.spec["ps"][0],
                           request.SerializeToString().hex()], stdin=subprocess.PIPE) as client:
        task.until("stats", lambda stats: stats["receives_waiting"] == 1000)
        client.kill()
    stats = task.until("stats", lambda stats: not method_in(stats, "RecvTensor")["in_flight"])
    assert method_in(stats, "RecvTensor")["calls"] == 1000 and stats["receives_waiting"] == 0
    graph = task.worker.register(task.worker.sending(a=1))
    task.worker.start("RunGraph", graph_handle=graph, step_id=1).result()
    task.worker.start("RecvTensor", step_id=1, rendezvous_key=request.rendezvous_key).result()
    assert task.log().count("has given up") == 1
    task.stop()


def test_a_deadline_ends_a_call_that_its_client_never_cancels(start):
    """gRPC's clients cancel at the deadline themselves, so this one writes its own frames."""
    task = start()
    request = schema.message("tensorflow.RecvTensorRequest")(
        step_id=1, rendezvous_key=task.worker.key("a")).SerializeToString()
    with http2.connect(task.address) as silent:
        http2.call(silent, "/tensorflow.WorkerService/RecvTensor", request,
                   {"grpc-timeout": "300m"})
        stats = task.until("stats", lambda stats: method_in(stats, "RecvTensor")["calls"])
    assert stats["steps_known"] == 1 and stats["receives_waiting"] == 0
    task.stop()


def test_only_a_vanished_clients_state_expires(start):
    task = start('server = { expire_after = "50ms"; };')
    gone = wire.Worker(task.cluster.spec["ps"][0], [("grpc.use_local_subchannel_pool", 1)])
    for step, client in enumerate([task.worker, gone]):
        session = dict(session_handle=f"session{step}", create_worker_session_called=True)
        client.start("CreateWorkerSession", session_handle=f"session{step}").result()
        sending = client.graph(client.sending(a=1))
        graph = client.start("RegisterGraph", graph_def=sending, **session)
        client.start("RunGraph", graph_handle=graph.result().graph_handle, step_id=step,
                     **session).result()
    gone.channel.close()
    task.until("stats", lambda stats: stats["steps_expired"] == 1 and stats["sessions"] == 1)
    assert [task.worker.outcome("RecvTensor", step_id=step, rendezvous_key=gone.key("a"))
            for step in (0, 1)] == ["OK", "ABORTED"]
    task.stop()


def test_the_response_cache_is_bounded_and_counted(start):
    task = start('response_cache = { enabled = true; max_size = "3M"; };')
    graph = task.register(lambda: task.send(tf.fill([MIB // 4], 1.0), "a"))

    def fetch(step):
        return task.worker.outcome("RecvTensor", step_id=step, request_id=step,
                                   rendezvous_key=task.worker.key("a"))

    for step in range(1, 6):
        task.worker.start("RunGraph", graph_handle=graph, step_id=step).result()
        assert fetch(step) == "OK"
    assert [fetch(1), fetch(5)] == ["ABORTED", "OK"]
    cache = task.ask("stats")["response_cache"]
    assert 2 * MIB < cache.pop("bytes") <= 3 * MIB
    assert cache == dict(entries=2, hits=1, misses=5, evictions=3)
    task.stop()
