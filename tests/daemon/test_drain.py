"""Draining and stopping while clients are busy, blocked, frozen or gone."""

import contextlib
import os
import queue
import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
import tensorflow.compat.v1 as tf

import wire
from cluster import method_in

PATIENT = 'drain = { timeout = "1h"; };'
ROUNDS = int(os.environ.get("ROUNDS", 200))

# Asks for a tensor, and stops itself when told that the daemon has the call.
FREEZING_CLIENT = """
import os, signal, sys, grpc
channel = grpc.insecure_channel(sys.argv[1], [("grpc.max_receive_message_length", -1)])
stub = channel.unary_unary("/tensorflow.WorkerService/RecvTensor")
call = stub.future(bytes.fromhex(sys.argv[2]))
sys.stdin.readline()
os.kill(os.getpid(), signal.SIGSTOP)
"""


class Progress:
    """Counts what busy threads have done, so that a test can act at a random moment in it."""

    def __init__(self):
        self.count, self.changed = 0, threading.Condition()

    def add(self):
        with self.changed:
            self.count += 1
            self.changed.notify_all()

    def wait_for_more(self, more):
        with self.changed:
            target = self.count + more
            assert self.changed.wait_for(lambda: self.count >= target, 120)


def fetch(task, step, name):
    return task.worker.start("RecvTensor", 120, step_id=step, rendezvous_key=task.worker.key(name))


def run(task, graph, step, **fields):
    return task.worker.start("RunGraph", 120, graph_handle=graph, step_id=step, **fields)


def start_draining(task):
    drain = subprocess.Popen(task.command("drain"), stdout=subprocess.DEVNULL)
    task.until("status", lambda status: status["state"] != "serving")
    return drain


def test_the_variable_counts_exactly_the_acknowledged_steps(start):
    task = start(PATIENT, {"ps": 1, "worker": 1})
    server = tf.train.Server(task.cluster.spec, job_name="worker", task_index=0)
    with tf.Graph().as_default() as graph:
        with tf.device("/job:worker/task:0"):
            one = tf.placeholder(tf.int64, [])
        with tf.device("/job:ps/task:0"):
            total = tf.Variable(0, dtype=tf.int64, use_resource=True)
            add = total.assign_add(one)
    acknowledged, refused, done = Progress(), Progress(), threading.Event()

    def train(session):
        while not done.is_set():
            try:
                session.run(add, {one: 1})
                acknowledged.add()
            except (tf.errors.UnavailableError, tf.errors.CancelledError):
                refused.add()

    with contextlib.ExitStack() as stack:
        sessions = [stack.enter_context(tf.Session(server.target, graph)) for _ in range(4)]
        sessions[0].run(total.initializer)
        pool = stack.enter_context(ThreadPoolExecutor(4))
        stack.callback(done.set)
        trainers = [pool.submit(train, session) for session in sessions]
        moments = random.Random(1)
        for _ in range(ROUNDS):
            acknowledged.wait_for_more(moments.randint(1, 8))
            assert task.ask("drain")["finished_in_time"]
            refused.wait_for_more(moments.randint(0, 2))
            task.ask("resume")
        done.set()
        for trainer in trainers:
            trainer.result()
        assert sessions[0].run(total) == acknowledged.count >= ROUNDS
    assert refused.count >= ROUNDS / 2
    task.stop()


def test_stopping_under_load_is_always_clean(start):
    moments = random.Random(2)
    unexpected = []

    def keep_busy(task, graph, progress):
        while True:
            step = next(task.worker.steps)
            calls = [fetch(task, step, "a"), run(task, graph, step)]
            outcomes = set(map(wire.outcome, calls))
            task.worker.outcome("CleanupGraph", step_id=step)
            progress.add()
            if outcomes != {"OK"}:
                return unexpected.extend(outcomes - {"OK", "UNAVAILABLE", "CANCELLED"})

    with ThreadPoolExecutor(8) as pool:
        for _ in range(ROUNDS):
            task, progress = start(PATIENT), Progress()
            graph = task.worker.register(task.worker.sending(a=1))
            clients = [pool.submit(keep_busy, task, graph, progress) for _ in range(8)]
            progress.wait_for_more(moments.randint(0, 16))
            task.stop()
            for client in clients:
                client.result()
            task.worker.channel.close()
    assert not unexpected


def test_a_step_that_has_begun_is_served_to_its_end(start):
    task = start(PATIENT)

    def build():
        task.send(task.receive(tf.float32, "fed") + 1, "answer")
    graph, fed = task.register(build), dict(dtype="DT_FLOAT", float_val=[1])
    run(task, graph, 1, is_partial=True).result()
    drain = start_draining(task)

    assert wire.outcome(run(task, graph, 2)) == "UNAVAILABLE"
    assert task.worker.outcome("CreateWorkerSession", session_handle="new") == "UNAVAILABLE"
    run(task, graph, 1, is_partial=True, is_last_partial_run=True,
        send=[dict(name=task.worker.key("fed"), tensor=fed)]).result()
    assert task.ask("status")["steps_in_flight"] == 1
    assert fetch(task, 1, "answer").result().tensor.tensor_content == b"\0\0\0\x40"
    assert task.worker.outcome("CleanupGraph", step_id=1) == "OK"
    assert drain.wait(60) == 0
    task.stop()


def test_a_step_that_was_refused_stays_refused(start):
    task = start(PATIENT)
    graph = task.worker.register(task.worker.sending(a=1))
    parked = fetch(task, 1, "a")
    task.until("waits", lambda answer: answer["waits"])
    assert task.ask("drain")["finished_in_time"]
    assert wire.outcome(parked) == "UNAVAILABLE"
    task.ask("resume")
    task.worker.outcome("CleanupGraph", step_id=1)
    assert [wire.outcome(run(task, graph, step)) for step in (1, 2)] == ["UNAVAILABLE", "OK"]
    task.worker.outcome("CleanupGraph", step_id=2)
    task.stop()


def test_a_tensor_that_nobody_fetches_holds_a_drain_only_so_long(start):
    task = start(PATIENT)
    run(task, task.worker.register(task.worker.sending(a=1)), 1).result()
    assert task.ask("status")["steps_in_flight"] == 1
    assert task.ask("drain")["finished_in_time"]
    assert wire.outcome(fetch(task, 1, "a")) == "OK"
    task.stop()


def test_a_blocked_step_is_told_when_it_is_cut(start):
    task = start('drain = { timeout = "10ms"; };')
    blocked = task.block_a_step()
    task.process.send_signal(signal.SIGTERM)
    assert wire.outcome(blocked) == "UNAVAILABLE"
    assert task.process.wait(60) == 1


@pytest.mark.parametrize("path", [
    "/tensorflow.WorkerService/RunGraph",
    "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
])
def test_a_call_that_sends_nothing_does_not_hold_a_stop(start, path):
    task, requests = start(PATIENT), queue.SimpleQueue()
    idle = task.worker.channel.stream_stream(path)(iter(requests.get, None))
    task.until("stats", lambda stats: method_in(stats, path.split("/")[-1])["in_flight"])
    task.stop()
    with pytest.raises(grpc.RpcError):
        next(idle)
    assert wire.outcome(idle) in ("UNAVAILABLE", "CANCELLED")
    requests.put(None)


@pytest.mark.parametrize("timeout, signals", [("100ms", 1), ("1h", 2)])
def test_a_frozen_client_is_cut_by_the_deadline_or_a_second_signal(start, timeout, signals):
    task = start(f'drain = {{ timeout = "{timeout}"; }};')
    graph = task.register(lambda: task.send(tf.fill([16 << 20], 1.0), "large"))
    request = wire.schema.message("tensorflow.RecvTensorRequest")(
        step_id=1, rendezvous_key=task.worker.key("large"))
    command = [sys.executable, "-c", FREEZING_CLIENT, task.cluster.spec["ps"][0],
               request.SerializeToString().hex()]
    with contextlib.ExitStack() as stack:
        client = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE))
        stack.callback(client.kill)
        task.until("waits", lambda answer: answer["waits"])
        client.stdin.close()
        os.waitid(os.P_PID, client.pid, os.WSTOPPED)
        run(task, graph, 1).result()

        task.process.send_signal(signal.SIGTERM)
        if signals == 2:
            task.until("status", lambda status: status["state"] == "drained")
            task.process.send_signal(signal.SIGTERM)
        assert task.process.wait(60) == 1
        task.cluster.restart("ps", 0)  # The port is free at once.
