"""Parameter servers in a cluster that a stock worker leads: heartbeats, a crash, a preemption."""

import signal
import time

import tensorflow as tf
from tensorflow.python.eager import context

JOBS = {"worker": 1, "ps": 2}
UNDER_TEST = ("ps",)
HEARTBEAT_SECONDS = 3
NOTICE = "TF_DEFAULT_PREEMPTION_NOTICE_KEY"


def states():
    errors = context.context().get_task_states([("worker", 1), ("ps", 2)])
    return ["ok" if error is None else type(error).__name__ for error in errors]


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline, states()
        time.sleep(0.1)
    return states()


def run(cluster):
    cluster.start("worker", "ps")
    client = context.context()
    client.configure_coordination_service("standalone", "/job:worker/replica:0/task:0",
                                          heartbeat_timeout_in_ms=1000 * HEARTBEAT_SECONDS,
                                          allow_new_incarnation_to_reconnect=True)
    tf.config.experimental_connect_to_cluster(tf.train.ClusterSpec(cluster.spec))
    with tf.device("/job:ps/task:0"):
        counter = tf.Variable(1)
    results = {"registered": states()}
    time.sleep(1.5 * HEARTBEAT_SECONDS)  # Only time can show that heartbeats keep coming.
    results["beating"] = states()
    assert results["registered"] == results["beating"] == ["ok"] * 3

    cluster.kill("ps", 1)
    results["crashed"] = wait_until(lambda: states()[2] != "ok")
    results["survivor"] = counter.assign_add(1).numpy()
    cluster.restart("ps", 1)
    wait_until(lambda: client.check_alive("/job:ps/replica:0/task:1"))
    context.update_server_def(context.get_server_def())
    results["rejoined"] = wait_until(lambda: states()[2] == "ok")

    cluster.processes["ps", 1].send_signal(signal.SIGTERM)  # A preempted task may keep running.
    results["notice"] = client.get_config_key_value(NOTICE, 10_000)
    assert results["notice"] == "/job:ps/task:1"
    cluster.kill("ps", 1)
    return results
