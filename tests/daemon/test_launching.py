"""What is done before a job starts: --check-ops, and a port that the launcher holds."""

import socket
import subprocess

import pytest
import tensorflow as tf

from cluster import Cluster, daemon_under_test

DAEMON = daemon_under_test()
pytestmark = pytest.mark.skipif(not DAEMON, reason="needs the daemon")


def check_ops(path, settings=""):
    done = subprocess.run([DAEMON, "--config", "/dev/stdin", "--check-ops", path], input=settings,
                          capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize("as_text", [False, True])
def test_graphs_and_meta_graphs(tmp_path, as_text):
    with tf.Graph().as_default() as graph:
        with tf.device("/job:worker"):
            tf.raw_ops.Barrier(component_types=[tf.float32])
        with tf.device("/job:ps"):
            tf.function(lambda x: tf.signal.fft(x))(tf.zeros([4], tf.complex64))
            tf.constant(b'"}\\ \xff')
        tf.compat.v1.train.export_meta_graph(str(tmp_path / "meta"), as_text=as_text)
    tf.io.write_graph(graph, str(tmp_path), "graph", as_text=as_text)
    for name in "graph", "meta":
        code, report = check_ops(tmp_path / name)
        assert code == 0 and "borrowed  FFT" in report and "Barrier" not in report
        code, report = check_ops(tmp_path / name, "ops = { borrow_from = []; };")
        assert code == 1 and "refused   FFT" in report and "ops.borrow_from" in report
        code, report = check_ops(tmp_path / name, 'cluster = { job = "worker"; };')
        assert code == 1 and "refused   Barrier" in report and "FFT" not in report


def test_a_saved_model_and_what_is_no_graph(tmp_path):
    module = tf.Module()
    module.f = tf.function(tf.signal.fft, input_signature=[tf.TensorSpec([4], tf.complex64)])
    tf.saved_model.save(module, str(tmp_path))
    for path in tmp_path, tmp_path / "saved_model.pb":
        code, report = check_ops(path)
        assert code == 0 and "borrowed  FFT" in report
    for path in tmp_path / "fingerprint.pb", tmp_path / "absent", tmp_path / "variables":
        code, report = check_ops(path)
        assert code == 2 and str(path) in report


def test_a_port_that_the_launcher_holds(tmp_path, monkeypatch):
    with socket.socket() as held, Cluster({"ps": 1}, ["ps"], tmp_path, DAEMON) as cluster:
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        held.bind(("127.0.0.1", 0))
        cluster.spec["ps"] = [f"127.0.0.1:{held.getsockname()[1]}"]
        with pytest.raises(RuntimeError, match="in use"):
            cluster.start("ps")
        monkeypatch.setenv("TF_GRPC_REUSE_PORT", "true")
        cluster.start("ps")
