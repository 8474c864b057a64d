"""tensorworker.serve() becomes the daemon, and leaves nothing of Python's in it."""

import os
import signal
from pathlib import Path

import pytest
import tensorflow as tf

from cluster import tool


def signals_in(pid, field):
    line, = (line for line in Path(f"/proc/{pid}/status").read_text().splitlines()
             if line.startswith(field))
    return {number for number in signal.valid_signals()
            if int(line.split()[1], 16) >> (number - 1) & 1}


def environment_of(pid):
    return dict(entry.split("=", 1)
                for entry in Path(f"/proc/{pid}/environ").read_text().split("\0")[:-1])


def test_it_becomes_the_daemon(user):
    user.environment.pop("SSL_CERT_FILE", None)
    process = user.serve("""
import ctypes, sys
assert "tensorflow" not in sys.modules
print("from Python", end=" ")
ctypes.CDLL(None).printf(b"from C")
tensorworker.serve()""")
    assert os.path.samefile(f"/proc/{process.pid}/exe", tool("tensorworkerd"))
    assert user.ask("status")["address"] == user.address
    assert "from Python from C" in user.log()
    assert environment_of(process.pid)["OPENBLAS_NUM_THREADS"] == "1"
    assert "BEGIN CERTIFICATE" in Path(environment_of(process.pid)["SSL_CERT_FILE"]).read_text()
    process.terminate()
    assert process.wait(60) == 0


def test_the_exit_status_is_the_daemons(user):
    user.serve("tensorworker.serve()")
    second = user.start("ps", user.python, "-c", "import tensorworker; tensorworker.serve()")
    daemon_itself = user.start("ps", tool("tensorworkerd"), "--config", "/dev/null")
    assert second.wait(60) == daemon_itself.wait(60) != 0


def test_from_a_thread_of_a_process_with_tensorflow_signals_and_timers(user):
    process = user.serve("""
import signal, threading, tensorflow as tf
tf.matmul(tf.ones([500, 500]), tf.ones([500, 500]))
signal.signal(signal.SIGUSR1, signal.SIG_IGN)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
signal.setitimer(signal.ITIMER_REAL, 3600)
resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()

import os
execve = os.execve
def execve_without_timer(*arguments):
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)
    execve(*arguments)
os.execve = execve_without_timer
threading.Thread(target=tensorworker.serve, args=[resolver]).start()""")
    assert user.ask("status")["pid"] == process.pid
    assert signal.SIGUSR1 not in signals_in(process.pid, "SigIgn")
    assert signal.SIGUSR2 not in signals_in(process.pid, "SigBlk")
    assert "tensorflow" not in Path(f"/proc/{process.pid}/maps").read_text()


def test_the_settings_last_through_reloads_and_restarts_with_no_file(user):
    (user.home / "tmp").mkdir()
    user.environment["TMPDIR"] = str(user.home / "tmp")
    process = user.serve('tensorworker.serve(server={"memory_limit": "123M"})')
    for restarts in 1, 2:
        user.ask("restart")
        user.ask("reload")
        status = user.ask("status")
        assert (status["restarts"], status["memory_limit_bytes"]) == (restarts, 123 << 20)
    assert not os.listdir(user.home / "tmp")
    process.terminate()
    assert process.wait(60) == 0


def test_a_config_file_is_read_again(user):
    (user.home / "ps.conf").write_text('server = { memory_limit = "100M"; };')
    user.serve('tensorworker.serve(config_file="ps.conf")')
    (user.home / "ps.conf").write_text('server = { memory_limit = "200M"; };')
    user.ask("reload")
    assert user.ask("status")["memory_limit_bytes"] == 200 << 20


def test_checkpoints_go_to_the_working_directory_and_a_refusal_names_the_argument(user):
    user.serve(f"tensorworker.serve({{'ps': ['{user.address}']}})")
    with tf.Graph().as_default(), tf.compat.v1.Session(f"grpc://{user.address}") as session:
        def save(prefix):
            session.run(tf.raw_ops.SaveV2(prefix=prefix, tensor_names=["x"], shape_and_slices=[""],
                                          tensors=[7]))
        save("here")
        with pytest.raises(tf.errors.PermissionDeniedError, match=r"serve\(\) .* storage="):
            save("/var/elsewhere")
    assert tf.train.load_variable(str(user.home / "here"), "x") == 7
