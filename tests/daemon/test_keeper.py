"""After restarts, the process that the launcher started still stands for the daemon."""

import os
import signal
import socket
import subprocess

import pytest

import wire
from cluster import until
from eager_wire import Context, send
from restarting import await_rest, family, is_running

PATIENT = 'drain = { timeout = "1h"; };'


def restart_twice(task):
    """A stream keeps the second process, so that there is one of each kind."""
    task.ask("restart")
    await_rest(task)
    enqueue, replies = Context(task.worker).stream()
    enqueue(send(1, 1))
    next(replies)
    task.ask("restart")
    task.stream = enqueue, replies
    return family(task)


def test_signals_are_passed_on_and_the_exit_status_comes_back(start):
    task = start(PATIENT)
    processes = restart_twice(task)
    path = task.cluster.admin_socket(*task.task).with_suffix(".conf")
    path.write_text(path.read_text().replace("1h", "2h"))
    task.process.send_signal(signal.SIGHUP)
    task.until("config", lambda config: '"2h"' in config["text"])

    step = task.block_a_step()
    task.process.terminate()
    task.until("status", lambda status: status["state"] == "draining")
    task.process.terminate()
    assert task.process.wait(120) == 1 and wire.outcome(step) == "UNAVAILABLE"
    until(lambda: not any(map(is_running, processes)))


def test_a_signal_to_all_its_processes_counts_once(start):
    task = start(PATIENT)
    processes = restart_twice(task)
    step = task.block_a_step()
    for pid in processes:
        os.kill(pid, signal.SIGINT)
    task.process.send_signal(signal.SIGHUP)  # It is refused, and goes the way of the first.
    task.until("status", lambda status: status["state"] == "draining")
    enqueue, replies = task.stream
    enqueue()
    next(replies)
    step.cancel()
    assert task.process.wait(120) == 0


@pytest.mark.parametrize("victim", ["first", "serving"])
def test_all_die_together(start, victim):
    task = start()
    processes = restart_twice(task)
    os.kill(task.process.pid if victim == "first" else task.ask("status")["pid"], signal.SIGKILL)
    assert task.process.wait(120) == -signal.SIGKILL and len(processes) == 3
    until(lambda: not any(map(is_running, processes)))


def test_the_service_manager_hears_only_from_the_first_process(start, tmp_path, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(tmp_path / "notify"))
        manager.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        manager.settimeout(120)
        monkeypatch.setenv("NOTIFY_SOCKET", str(tmp_path / "notify"))
        task = start()

        def hear(words):
            while True:
                text, [(_, _, credentials)], _, _ = manager.recvmsg(4096, 64)
                assert int.from_bytes(credentials[:4], "little") == task.process.pid
                if words in text.decode():
                    return

        for _ in range(3):
            hear("READY=1")
            task.ask("restart")
        task.process.terminate()
        hear("STOPPING=1")
        assert task.process.wait(120) == 0


@pytest.mark.parametrize("how, exit_status", [(signal.SIGTERM, 0), (signal.SIGKILL, 137)])
def test_as_the_first_process_of_a_container(start, how, exit_status):
    container = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
    if subprocess.run([*container, "true"], capture_output=True).returncode:
        pytest.skip("needs a namespace for process ids")
    task = start()
    task.cluster.launcher = lambda job: container
    task.restart("")
    assert task.ask("status")["pid"] == 1
    context = Context(task.worker)
    context.enqueue(send(1, 7))
    for _ in range(3):
        task.ask("restart")
    first = family(task)[1]

    def children():
        return open(f"/proc/{first}/task/{first}/children").read().split()

    until(lambda: len(children()) == 1)
    assert context.value(1) == [7]
    os.kill(first if how == signal.SIGTERM else int(children()[0]), how)
    assert task.process.wait(120) == exit_status
