"""Who may connect, and what standard gRPC tools see."""

import json
import shutil
import subprocess

import grpc
import pytest
import tensorflow.compat.v1 as tf

import cluster
import wire
from task import DAEMON

GET_STATUS = "/tensorflow.WorkerService/GetStatus"


@pytest.fixture
def pem(tmp_path):
    """A self-signed certificate for 127.0.0.1, and the settings that use it."""
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=test", "-addext",
                    "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key],
                   check=True, capture_output=True)
    return (certificate.read_bytes(), key.read_bytes(),
            f'certificate = "{certificate}"; key = "{key}"; ca = "{certificate}";')


@pytest.fixture(scope="module")
def grpcurl():
    home = cluster.CACHE / "grpcurl"
    if not shutil.which("grpcurl") and not (home / "bin/grpcurl").exists():
        if not shutil.which("micromamba"):
            pytest.skip("needs grpcurl, or micromamba to install it")
        subprocess.run(["micromamba", "create", "-y", "-q", "-p", home, "--override-channels",
                        "-c", "conda-forge", "grpcurl"], check=True)
    return shutil.which("grpcurl") or home / "bin/grpcurl"


def status_over(address, *credentials):
    with (grpc.secure_channel(address, grpc.ssl_channel_credentials(*credentials))
          if credentials else grpc.insecure_channel(address)) as channel:
        return wire.outcome(channel.unary_unary(GET_STATUS).future(b"", timeout=60))


def test_allow_is_checked_per_call_and_before_the_body(start):
    task = start('server = { allow = [ "127.0.0.0/8" ]; };')
    task.reconfigure("127.0.0.0/8", "127.128.0.0/9")
    received = task.ask("stats")["received_bytes"]
    refused = task.worker.start("RegisterGraph", session_handle="x" * 1000)
    assert wire.outcome(refused) == "PERMISSION_DENIED" and "server.allow" in refused.details()
    assert task.ask("stats")["received_bytes"] == received
    task.stop()


def test_mutual_tls_on_a_port_of_its_own(start, pem):
    (certificate, key, files), secure = pem, cluster.free_address()
    task = start(f'tls = {{ {files} listen = "{secure}"; require_client_certificate = true; }};')
    assert status_over(task.cluster.spec["ps"][0]) == "OK"
    assert status_over(secure, certificate, key, certificate) == "OK"
    assert status_over(secure, certificate) == status_over(secure) == "UNAVAILABLE"
    task.stop()


def test_a_daemon_dials_a_peer_that_speaks_only_tls(start, pem):
    certificate, key, files = pem
    task = start(f'tls = {{ {files} listen = "{cluster.free_address()}"; jobs = [ "secure" ]; }};',
                 {"ps": 1, "secure": 1})
    task.cluster.under_test = ["secure"]
    strict = f"tls = {{ {files} require_client_certificate = true; }};"
    task.cluster.start("secure", settings=strict)
    assert status_over(task.cluster.spec["secure"][0]) == "UNAVAILABLE"
    sender = "/job:secure/replica:0/task:0/device:CPU:0"
    pull = task.run(lambda: task.receive(tf.float32, "x", sender))
    # Only the peer can know that the key has another task's incarnation.
    assert wire.outcome(pull) == "ABORTED" and "incarnation" in pull.details()
    task.stop()


@pytest.mark.skipif(not DAEMON, reason="needs the daemon")
def test_grpcurl_lists_and_calls(start, grpcurl):
    task = start()

    def ask(*words):
        return subprocess.run([grpcurl, "-plaintext", task.cluster.spec["ps"][0], *words],
                              check=True, capture_output=True, text=True).stdout

    assert {"tensorflow.WorkerService", "grpc.health.v1.Health"} <= set(ask("list").split())
    assert "rpc RunGraph" in ask("describe")
    status = json.loads(ask("tensorflow.WorkerService/GetStatus"))
    assert status["deviceAttributes"][0]["name"] == task.worker.device
    assert json.loads(ask("grpc.health.v1.Health/Check")) == {"status": "SERVING"}
    task.ask("drain")
    assert json.loads(ask("grpc.health.v1.Health/Check")) == {"status": "NOT_SERVING"}
    task.stop()


def test_a_health_watch_follows_the_drain(start):
    task = start()
    watch = task.worker.channel.unary_stream("/grpc.health.v1.Health/Watch")(b"", timeout=120)
    serving, not_serving = b"\x08\x01", b"\x08\x02"
    assert next(watch) == serving
    task.ask("drain")
    assert next(watch) == not_serving
    task.ask("resume")
    assert next(watch) == serving
    task.stop()
    assert next(watch) == not_serving and wire.outcome(watch) == "UNAVAILABLE"
