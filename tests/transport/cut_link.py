"""cut_link.py DAEMON SCRATCH, in mount and network namespaces of its own: see test_cut_link.py.

This process is the master. A parameter server and a worker, both daemons, each get a network
namespace, and each pair of the three a link. The one between the daemons is cut, without a word to
either, so the worker has to find out for itself.
"""

import concurrent.futures
import itertools
import os
import re
import subprocess
import sys

import numpy as np
import tensorflow.compat.v1 as tf

from cluster import Cluster, Daemon

HOSTS = {"chief": "192.0.2.1", "ps": "192.0.2.2", "worker": "192.0.2.3"}
CLUSTER = {job: [f"{host}:2222"] for job, host in HOSTS.items()}
TRUTH = np.array([[2.0], [-3.0], [0.5]], np.float32)


def ip(job, words):
    subprocess.run(["ip", *([] if job == "chief" else ["-n", job]), *words.split()], check=True)


def raise_link(job, other):
    ip(job, f"link set to_{other} up")
    ip(job, f"route replace {HOSTS[other]} dev to_{other} src {HOSTS[job]}")


def make_network():
    subprocess.run(["mount", "-t", "tmpfs", "none", "/run"], check=True)
    for job, host in HOSTS.items():
        if job != "chief":
            ip("chief", f"netns add {job}")
        ip(job, "link set lo up")
        ip(job, f"address add {host}/32 dev lo")
    for job, other in itertools.combinations(HOSTS, 2):
        ip(job, f"link add name to_{other} type veth peer name to_{job} netns {other}")
        raise_link(job, other)
        raise_link(other, job)


def start_daemons():
    cluster = Cluster(dict.fromkeys(HOSTS, 1), ["ps", "worker"], sys.argv[2], sys.argv[1])
    cluster.spec = CLUSTER
    cluster.launcher = lambda job: ["ip", "netns", "exec", job]
    cluster.start("ps", "worker", settings='transport = { peer_timeout = "2s"; };')
    return cluster


def is_asked_for(daemon, tensor):
    return any(wait["reason"] == "unsent" and tensor in wait["tensor"]
               for wait in daemon.ask("waits")["waits"])


def expect_no_answer(step):
    try:
        step()
    except tf.errors.UnavailableError as error:
        assert re.search(r"no answer from /job:\S+ at 192\.0\.2", error.message), error.message
    else:
        raise AssertionError("a step crossed the cut link")


def main():
    tf.disable_v2_behavior()
    make_network()
    cluster = start_daemons()
    with tf.device("/job:ps/task:0"):
        weights = tf.Variable(tf.zeros_like(TRUTH), use_resource=True)
        never = tf.FIFOQueue(1, [tf.float32]).dequeue(name="never")
    with tf.device("/job:worker/task:0"):
        inputs = tf.random.normal([32, 3], seed=1)
        loss = tf.reduce_mean(tf.square(tf.matmul(inputs, weights) - tf.matmul(inputs, TRUTH)))
        train = tf.train.GradientDescentOptimizer(0.05).minimize(loss)
        starved = never + 1
    master = tf.train.Server(CLUSTER, job_name="chief", task_index=0)
    session = tf.Session(master.target, config=tf.ConfigProto(operation_timeout_in_ms=60_000))
    session.run(weights.initializer)
    for _ in range(10):
        session.run(train)
    learnt = session.run(weights)
    assert 0.1 < np.abs(learnt - TRUTH).max() < 2, learnt

    # This step has nothing left to send when the link goes: only a probe can end it.
    waiting = concurrent.futures.ThreadPoolExecutor().submit(session.run, starved)
    while not is_asked_for(Daemon(cluster), "never"):
        assert not waiting.done(), waiting.exception()
    ip("ps", "link set to_worker down")
    expect_no_answer(waiting.result)
    expect_no_answer(lambda: session.run(train))
    np.testing.assert_equal(session.run(weights), learnt)

    raise_link("ps", "worker")
    steps, failures = 0, 0
    while steps < 150:
        try:
            session.run(train)
            steps += 1
        except tf.errors.UnavailableError:  # A connection that was tried meanwhile may yet fail.
            failures += 1
            assert failures < 5
    np.testing.assert_allclose(session.run(weights), TRUTH, atol=1e-3)

    session.close()
    cluster.stop_daemons()
    print("recovered", flush=True)
    os._exit(0)  # The master cannot be stopped in order.


main()
