"""`tensorworkerctl restart`, as clients see it: what is carried over, and what is passed on."""

import queue
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
import tensorflow.compat.v1 as tf

import cluster
import http2
import schema
import wire
from coordination_wire import Leader, enrol, verdict
from eager_wire import FLOAT, Context, floats, op, send, variable
from restarting import anonymous_bytes, await_rest, dismissed_client, family
from sized import Graph

GET_STATUS = "/tensorflow.WorkerService/GetStatus"
PEER = "/job:peer/replica:0/task:0/device:CPU:0"


def edit(task, old, new):
    path = task.cluster.admin_socket(*task.task).with_suffix(".conf")
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def await_held(task, count):
    task.until("status", lambda status: status["calls_held"] == count)


def fetch(task, step, name):
    return task.worker.start("RecvTensor", 120, step_id=step, rendezvous_key=task.worker.key(name))


def counter(context):
    """A stream that has made variable 2, and a function that adds one to it on that stream."""
    enqueue, replies = context.stream()

    def call(*items):
        enqueue(*items)
        return next(replies)

    call(send(1, 1), variable(2), op(3, "AssignVariableOp", 2, 1, dtype=FLOAT))
    return call, lambda: call(op(3, "AssignAddVariableOp", 2, 1, dtype=FLOAT))


def test_it_takes_up_the_installed_program_and_the_whole_configuration(install, tmp_path):
    task = install('server = { serving_threads = 2; };')
    graph, context = task.worker.register(task.worker.sending(a=1)), Context(task.worker)
    context.enqueue(send(1, 7))
    task.installation.replace(
        f'#!/bin/sh\ntouch {tmp_path}/upgraded\nexec {task.installation.real} "$@"\n')
    edit(task, "serving_threads = 2", "serving_threads = 3")

    restarted = task.ask("restart")
    status = task.ask("status")
    assert (tmp_path / "upgraded").exists() and status["serving_threads"] == 3
    assert status["pid"] == restarted["pid"] != task.process.pid and status["restarts"] == 1
    assert "tensorworker_restarts_total 1\n" in task.ask("metrics")["text"]
    assert wire.Worker(task.address).incarnation == task.worker.incarnation
    assert task.worker.outcome("RunGraph", graph_handle=graph, step_id=1) == "OK"
    assert context.value(1) == [7] and wire.outcome(fetch(task, 1, "a")) == "OK"
    task.stop()
    assert not task.cluster.admin_socket(*task.task).exists()


def test_ports_and_the_admin_socket_can_change(start):
    task, moved = start(), cluster.free_address()
    old_socket = task.cluster.admin_socket(*task.task)
    edit(task, "server = {", f'server = {{ listen = "{moved}";')
    edit(task, ".sock", ".moved")
    task.ask("restart")
    assert wire.Worker(moved).incarnation == task.worker.incarnation
    assert not old_socket.exists() and old_socket.with_suffix(".moved").exists()
    cluster.until(lambda: task.worker.outcome("GetStatus") == "UNAVAILABLE")
    task.stop()


def test_the_other_ports_stay_even_if_the_kernel_chose_them(start, tmp_path):
    task = start(f'program_cache = {{ listen = "127.0.0.1:0"; directory = "{tmp_path}/cache"; }};')
    edit(task, "admin = {", 'admin = { metrics_listen = "127.0.0.1:0";')
    task.ask("restart")
    (tmp_path / "program").write_bytes(b"code")
    task.ask("program", "put", "key", tmp_path / "program")
    before = task.ask("status")
    with grpc.insecure_channel(before["program_address"]) as channel:
        get = channel.unary_unary("/tensorflow.tpu.TpuCompilationCacheService/GetTpuProgram")
        request = b"\x0a\x05key:0\x18\x01"
        program = get(request)
        task.ask("restart")
        assert b"code" in program and get(request) == program
    with urllib.request.urlopen(f"http://{before['metrics_address']}/metrics") as page:
        assert b"tensorworker_restarts_total 2\n" in page.read()
    task.stop()


def test_held_calls_are_answered_by_the_new_process(start):
    task = start()
    graph = task.worker.register(task.worker.sending(a=1, b=2))
    keys = queue.SimpleQueue()
    task.ask("pause")
    pull = task.worker.channel.stream_stream("/tensorworker.Transfer/Pull")(iter(keys.get, None))
    key = task.worker.key("b").encode()
    keys.put(b"\x08\x01\x12" + bytes([len(key)]) + key)
    abandoned, wanted = fetch(task, 2, "a"), fetch(task, 1, "a")
    path = "/tensorflow.WorkerService/RunGraph"
    run = task.worker.channel.unary_unary(path).future(
        schema.method(path)[0](graph_handle=graph, step_id=1, session_handle="x" * 1000)
        .SerializeToString(), compression=grpc.Compression.Gzip)
    await_held(task, 4)

    for _ in range(3):
        task.ask("restart")
        await_held(task, 4)
    assert task.ask("status")["state"] == "paused"
    abandoned.cancel()
    await_held(task, 3)
    task.ask("resume")
    assert wire.outcome(run) == wire.outcome(wanted) == "OK" and b"\x00\x00\x00\x40" in next(pull)
    keys.put(None)
    assert not list(pull) and wire.outcome(pull) == "OK"
    await_rest(task)
    task.stop()


def test_a_stream_keeps_one_retired_process_without_its_model(start):
    task = start()
    task.ask("restart")
    await_rest(task)
    graph = Graph(task.worker)
    for index in range(2000):
        graph.assign(f"small{index}", graph.filled(8192))
    graph.run()
    context = Context(task.worker)
    call, add = counter(context)
    relay = task.ask("status")["pid"]
    with_model = anonymous_bytes(relay)
    for _ in range(5):
        serving = task.ask("restart")["pid"]
        add()
    cluster.until(lambda: sorted(family(task)) == sorted([task.process.pid, relay, serving]))
    if not task.is_sanitized():
        cluster.until(lambda: anonymous_bytes(relay) < with_model - (50 << 20), 5)
    call(op(4, "ReadVariableOp", 2, dtype=FLOAT))
    assert context.value(4) == [6]

    with pytest.raises(grpc.RpcError, match="Unable to find the relevant tensor"):
        call(op(5, "Neg", 99, T=FLOAT))
    await_rest(task)
    task.stop()


@pytest.mark.parametrize("restarts_before", [0, 1])
def test_a_failure_that_a_stream_holds_back_is_kept(start, restarts_before):
    task = start()
    call, add = counter(Context(task.worker))
    for _ in range(restarts_before):
        task.ask("restart")
    call(send(4, [1, 2]), op(5, "AssignAddVariableOp", 2, 4, dtype=FLOAT))
    task.ask("restart")
    call(send(6, 1))
    with pytest.raises(grpc.RpcError, match="shape") as failure:
        add()
    assert failure.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_allow_sees_the_client_behind_a_relay_and_cannot_be_told_another(start):
    task = start('server = { allow = [ "127.0.0.0/8" ]; };')
    _, add = counter(Context(task.worker))
    task.ask("restart")
    add()
    task.reconfigure("127.0.0.0/8", "10.0.0.0/8")
    with pytest.raises(grpc.RpcError, match="does not admit ipv4:127.0.0.1"):
        add()
    claim = [("tensorworker-peer", "ipv4:10.0.0.1:1")]
    refused = task.worker.channel.unary_unary(GET_STATUS).future(b"", metadata=claim)
    assert wire.outcome(refused) == "PERMISSION_DENIED"


def test_over_tls(start, tmp_path):
    certificate, key, secure = tmp_path / "tls.crt", tmp_path / "tls.key", cluster.free_address()
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=test", "-addext",
                    "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key],
                   check=True, capture_output=True)
    task = start(f'tls = {{ certificate = "{certificate}"; key = "{key}"; ca = "{certificate}"; '
                 f'listen = "{secure}"; require_client_certificate = true; }};')
    pems = certificate.read_bytes(), key.read_bytes(), certificate.read_bytes()
    task.worker.channel = grpc.secure_channel(secure, grpc.ssl_channel_credentials(*pems))
    context = Context(task.worker)
    call, add = counter(context)
    for _ in range(3):
        task.ask("restart")
        add()
    call(op(4, "ReadVariableOp", 2, dtype=FLOAT))
    assert context.value(4) == [4]
    task.stop()


def test_calls_that_wait_at_a_coordination_leader_go_on_waiting(start):
    task = start(jobs={"ps": 1, "worker": 2})
    enrol(task.worker, task.cluster.spec, heartbeat_timeout_in_ms=600_000)
    leader, workers = Leader(task.worker.channel), ["worker0", "worker1"]
    assert [leader.register(worker) for worker in workers] == ["OK", "OK"]
    passed = leader.wait_at("passed", "worker0", workers)
    cancelled = leader.wait_at("cancelled", "worker0", workers)
    value = leader.start("GetKeyValue", key="late")
    for _ in range(3):
        task.ask("restart")
    await_rest(task)

    assert leader.put("late", b"here") == "OK" and value.result().kv.value == b"here"
    assert verdict(leader.barrier("passed", "worker1", workers)) == verdict(passed) == "OK 0"
    assert leader.ask("CancelBarrier", "worker1", barrier_id="cancelled") == "OK"
    assert verdict(cancelled) == "CANCELLED marked cancelled 0"


def test_a_health_watch_is_ended_without_a_false_alarm(start):
    task = start()
    watch = task.worker.channel.unary_stream("/grpc.health.v1.Health/Watch")
    first = watch(b"")
    assert next(first) == b"\x08\x01"
    task.ask("restart")
    with pytest.raises(grpc.RpcError, match="has restarted"):
        next(first)
    assert next(watch(b"")) == b"\x08\x01"


def test_a_client_may_still_write_when_a_retired_process_is_done_with_it(start):
    """gRPC's clients fail their calls at an EPIPE, though the replies are there to be read."""
    task = start()
    with dismissed_client(task) as client:
        for _ in range(3):  # The first write to a closed socket succeeds.
            client.sendall(http2.frame(http2.PING, 0, 0, bytes(8)))
            task.ask("status")


def test_a_daemon_repeats_a_call_that_a_goaway_kept_from_leaving(start):
    """The peer here says in so many words what gRPC says then."""
    task, asked = start(jobs={"ps": 1, "peer": 1}), []
    reply = schema.message("tensorflow.RecvTensorResponse")(tensor=floats(3)).SerializeToString()

    class Peer(grpc.GenericRpcHandler):
        def service(self, call):
            asked.append(call.method.rsplit("/", 1)[1])
            return grpc.unary_unary_rpc_method_handler(
                lambda request, context: reply if request and len(asked) == 3 else
                context.abort(grpc.StatusCode.UNAVAILABLE, "GOAWAY received"))

    def pull():
        return wire.outcome(task.run(lambda: task.receive(tf.float32, "a", PEER)))

    server = grpc.server(ThreadPoolExecutor(2), [Peer()])
    server.add_insecure_port(task.cluster.spec["peer"][0])
    server.start()
    assert pull() == "OK" and asked == ["Pull", "RecvTensor", "RecvTensor"]
    assert pull() == "UNAVAILABLE" and asked[3:] == ["Pull", *["RecvTensor"] * 4]
    server.stop(None)


def test_it_does_not_repeat_one_that_its_peer_took_before_dying(start):
    task = start(jobs={"ps": 1, "peer": 1})
    task.cluster.under_test = ["peer"]
    task.cluster.start("peer")
    peer = cluster.Daemon(task.cluster, "peer")
    peer.ask("pause")
    step = task.run(lambda: task.receive(tf.float32, "a", PEER))
    await_held(peer, 1)
    peer.ask("restart")
    await_held(peer, 1)
    peer.process.kill()
    assert wire.outcome(step) == "UNAVAILABLE"
    assert [listed["calls"] for listed in task.ask("peers")["peers"]] == [1], step.details()
