"""Dead clients make way, and live ones are never dropped."""

import itertools
import json
import resource
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import schema
import wire
from eager_wire import SERVICE

CHIEF = "/job:chief/replica:0/task:0"
JOBS = {"ps": 1, "chief": 1}
SETTINGS = 'server = { expire_after = "50ms"; };'

KILLED_CHIEF = """
import json, os, signal, sys, tensorflow as tf
tf.config.experimental_connect_to_cluster(tf.train.ClusterSpec(json.loads(sys.argv[1])), "chief")
with tf.device("/job:ps/task:0"):
    model = tf.Variable(lambda: tf.ones([40, 1 << 19]), name="embedding")
    assert tf.gather(model, 0)[0].numpy() == 1
os.kill(os.getpid(), signal.SIGKILL)
"""

identifiers = itertools.count(1)


class Chief:
    """A client with a session and a context. With `answers`, it serves GetStatus at its address."""

    def __init__(self, task, answers=True):
        self.task, self.id, self.asked = task, next(identifiers), threading.Semaphore(0)
        self.incarnation, self.server = 1000 + self.id, None
        if answers:
            self.serve()
        self.worker = wire.Worker(task.cluster.spec["ps"][0],
                                  [("grpc.use_local_subchannel_pool", 1)])
        self.worker.start("CreateWorkerSession", session_handle=str(self.id), master_task=CHIEF,
                          master_incarnation=self.incarnation).result()
        self.create_context()
        if answers:
            assert self.asked.acquire(timeout=60)

    def device(self):
        return dict(name=f"{CHIEF}/device:CPU:0", incarnation=self.incarnation)

    def serve(self):
        def get_status(*_):
            self.asked.release()
            return schema.message("tensorflow.GetStatusResponse")(
                device_attributes=[self.device()]).SerializeToString()

        self.server = grpc.server(ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler(
            "tensorflow.WorkerService",
            {"GetStatus": grpc.unary_unary_rpc_method_handler(get_status)})])
        self.server.add_insecure_port(self.task.cluster.spec["chief"][0])
        self.server.start()

    def create_context(self):
        jobs = [dict(name=job, tasks=dict(enumerate(addresses)))
                for job, addresses in self.task.cluster.spec.items()]
        request = schema.method(SERVICE + "CreateContext")[0](
            context_id=self.id, keep_alive_secs=600, cluster_device_attributes=[self.device()],
            server_def=dict(job_name="ps", cluster=dict(job=jobs)))
        self.worker.channel.unary_unary(SERVICE + "CreateContext")(request.SerializeToString(), 60)

    def stop_serving(self):
        self.server.stop(60).wait()

    def idle_for(self, seconds):
        self.task.until("contexts", lambda answer: all(
            context["idle_seconds"] > seconds for context in answer["contexts"]))

    def holds(self):
        return [str(self.id) in [row[key] for row in self.task.ask(command)[command]]
                for command, key in (("sessions", "handle"), ("contexts", "id"))]


def await_housekeeping(task):
    """A client that hangs up at once is dropped by the next round."""
    canary = wire.Worker(task.cluster.spec["ps"][0], [("grpc.use_local_subchannel_pool", 1)])
    canary.start("CreateWorkerSession", session_handle="canary").result()
    canary.channel.close()
    task.until("sessions", lambda answer: "canary" not in [s["handle"] for s in answer["sessions"]])


@pytest.fixture
def task(start):
    task = start(SETTINGS, JOBS)
    yield task
    task.stop()


def test_a_task_that_answers_keeps_its_state_until_it_stops_listening(task):
    chief = Chief(task)
    chief.worker.channel.close()
    assert chief.asked.acquire(timeout=60)
    await_housekeeping(task)
    assert chief.holds() == [True, True]
    chief.stop_serving()
    task.until("stats", lambda stats: not stats["contexts"] and not stats["sessions"])


def test_a_connected_client_stays_though_nobody_is_at_its_address(task):
    chief = Chief(task)
    chief.stop_serving()
    await_housekeeping(task)
    assert chief.holds() == [True, True]


def test_a_host_that_vanished_without_closing_makes_way_for_its_successor(task):
    old = Chief(task)
    old.stop_serving()
    old.idle_for(2.1)
    new = Chief(task)
    assert (old.holds(), new.holds()) == ([False, False], [True, True])
    new.stop_serving()


def test_a_client_that_cannot_be_asked_stays_if_its_connection_closed_while_idle(task):
    idle = Chief(task, answers=False)
    idle.idle_for(1.1)
    idle.worker.channel.close()
    await_housekeeping(task)
    assert idle.holds() == [True, True]
    Chief(task, answers=False)
    assert idle.holds()[1]


def test_one_that_hung_up_at_work_loses_its_context_only_to_a_successor(task):
    old = Chief(task, answers=False)
    old.worker.channel.close()
    await_housekeeping(task)
    assert old.holds()[1]
    new = Chief(task, answers=False)
    assert (old.holds(), new.holds()) == ([False, False], [True, True])


def test_each_restarted_chief_has_room_for_a_model_of_most_of_the_memory(start):
    task = start('server = { memory_limit = "128M"; };', JOBS)
    for _ in range(3):
        chief = subprocess.run([sys.executable, "-c", KILLED_CHIEF, json.dumps(task.cluster.spec)],
                               capture_output=True, text=True)
        assert chief.returncode == -signal.SIGKILL, chief.stderr
    task.stop()


@pytest.mark.parametrize("limit", [128, 8])
def test_it_accepts_again_after_running_out_of_descriptors(task, limit):
    chief = Chief(task, answers=False)
    host, port = task.cluster.spec["ps"][0].split(":")
    usual = resource.prlimit(task.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(task.process.pid, resource.RLIMIT_NOFILE, (limit, usual[1]))
    crowd = [socket.create_connection((host, int(port))) for _ in range(150)]
    while "new connections must wait" not in task.log():
        assert task.worker.outcome("GetStatus") == "OK"
    if limit == 128:
        assert chief.holds() == [True, True]  # so the admin socket still has some

    resource.prlimit(task.process.pid, resource.RLIMIT_NOFILE, (128, usual[1]))
    for connection in crowd:
        connection.close()
    await_housekeeping(task)
    assert chief.holds() == [True, True]
