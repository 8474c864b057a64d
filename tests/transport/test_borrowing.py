"""Who lends, and what happens when a lender goes."""

import os
import signal

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from cluster import Cluster, Daemon, daemon_under_test, until

pytestmark = pytest.mark.skipif(not daemon_under_test(), reason="stock borrows nothing")
X, Y = np.float32([1, 0, 0]), np.float32([0, 1, 0])


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster({"ps": 2, "worker": 2}, ["ps"], tmp_path_factory.mktemp("lenders"),
                 daemon_under_test()) as cluster:
        cluster.start("ps", "worker")
        yield cluster
        cluster.stop_daemons()


def connect(cluster, settings=""):
    """The master sees no other task, so only borrowing can reach one."""
    cluster.restart("ps", 0, settings=settings)
    with tf.Graph().as_default():
        tf.linalg.cross(X, Y, name="cross")
        tf.linalg.cross(tf.placeholder(tf.float32, name="any"), Y, name="odd")
        tf.raw_ops.Abort(name="abort")
        return tf.Session(f"grpc://{cluster.spec['ps'][0]}",
                          config=tf.ConfigProto(device_filters=["/job:ps/task:0"]))


def test_it_is_counted_and_logged_once_and_errors_are_the_lenders(cluster):
    with connect(cluster) as session:
        for _ in range(3):
            assert session.run("cross:0").tolist() == [0, 0, 1]
        daemon = Daemon(cluster)
        assert daemon.ask("stats")["borrowed_ops"] == 3
        assert daemon.log().count("borrowing Cross from /job:worker") == 1
        with pytest.raises(tf.errors.InvalidArgumentError, match="same shape"):
            session.run("odd:0", {"any:0": [1.0]})
        with pytest.raises(tf.errors.NotFoundError, match="cannot run Abort"):
            session.run("abort")


@pytest.mark.parametrize("lenders", ["", '"/job:ps"', '"/job:chief"'])
def test_without_a_lender_the_error_names_the_op_and_the_setting(cluster, lenders):
    with connect(cluster, f"ops = {{ borrow_from = [ {lenders} ]; }};") as session:
        with pytest.raises(tf.errors.NotFoundError, match=r"Cross.*ops\.borrow_from"):
            session.run("cross:0")


def test_it_is_cancelled_with_its_step(cluster):
    lender = cluster.processes["worker", 0]
    with connect(cluster, 'ops = { borrow_from = "/job:worker/task:0"; };') as session:
        session.run("cross:0")
        lender.send_signal(signal.SIGSTOP)
        try:
            os.waitid(os.P_PID, lender.pid, os.WSTOPPED)
            with pytest.raises(tf.errors.DeadlineExceededError):
                session.run("cross:0", options=tf.RunOptions(timeout_in_ms=500))
            until(lambda: not Daemon(cluster).ask("waits")["waits"])
        finally:
            lender.send_signal(signal.SIGCONT)


def test_it_moves_on_when_a_lender_dies_and_returns_to_one_that_restarts(cluster):
    with connect(cluster) as session:
        session.run("cross:0")
        first = int(Daemon(cluster).log().rsplit("borrowing Cross", 1)[1].split("task:")[1][0])
        cluster.restart("worker", first)
        assert session.run("cross:0").tolist() == [0, 0, 1]
        for index in first, 1 - first:
            assert session.run("cross:0").tolist() == [0, 0, 1]
            cluster.kill("worker", index)
        with pytest.raises(tf.errors.NotFoundError, match=r"Cross.*ops\.borrow_from"):
            session.run("cross:0")
