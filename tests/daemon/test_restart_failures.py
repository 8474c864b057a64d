"""A restart that fails says why, and loses nothing."""

import signal
import socket
import subprocess
import time

import numpy as np
import pytest
import tensorflow as tf

from big_models import GraphTrainer, Repeating, Table
from cluster import SUPPORT, until
from eager_wire import FLOAT, Context, op, send, variable
from restarting import dismissed_client, family, footprint, is_running
from sized import Graph

MIB = 1 << 20
STAGES = ["start", "before 1", "after 1", "before 2", "after 2", "mapping", "before 3", "after 3",
          "unprotecting"]


@pytest.fixture(scope="module")
def mortal(tmp_path_factory):
    library = tmp_path_factory.mktemp("mortal") / "mortal.so"
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library,
                    SUPPORT / "preload/mortal.c"], check=True)

    def doom(task, stage, how=signal.SIGKILL):
        task.installation.replace(
            f"#!/bin/sh\nLD_PRELOAD={library} MORTAL_AT='{stage}' MORTAL_SIGNAL={how:d} "
            f'ASAN_OPTIONS=verify_asan_link_order=0 exec {task.installation.real} "$@"\n')
    return doom


class Counting(Repeating):
    """Adds one to every element of a large variable, on a stream, and checks the sum at the end."""

    def __init__(self, task):
        self.size = (64 if task.is_sanitized() else 1) * MIB // 4 + 1
        self.context = Context(task.worker)
        self.context.enqueue(send(1, np.ones(self.size)), variable(2),
                             op(3, "AssignVariableOp", 2, 1, dtype=FLOAT))
        self.enqueue, self.replies = self.context.stream()
        super().__init__(self.add, 0.001)

    def add(self):
        self.enqueue(op(3, "AssignAddVariableOp", 2, 1, dtype=FLOAT))
        next(self.replies)

    def __exit__(self, *failure):
        super().__exit__(*failure)
        self.context.enqueue(op(4, "ReadVariableOp", 2, dtype=FLOAT))
        assert set(self.context.value(4)) == {len(self.seconds) + 2}


def refusal(task, *options):
    serving = task.ask("status")["pid"]
    refused = task.ctl("restart", *options)
    assert refused.returncode == 1 and task.ask("status")["pid"] == serving, refused.stderr
    return refused.stderr


def test_the_new_process_is_killed_at_each_stage(install, mortal):
    task = install()
    with Counting(task):
        for generation in (1, 2):
            for stage in STAGES:
                mortal(task, stage)
                assert "it died of signal 9" in refusal(task), stage
                until(lambda: len(family(task)) == generation)
            task.installation.restore()
            task.ask("restart")
    task.stop()


def test_the_new_process_cannot_start_or_refuses(install):
    task = install('server = { memory_limit = "1G"; };')
    config = task.cluster.admin_socket(*task.task).with_suffix(".conf")
    good, taken = config.read_text(), socket.create_server(("127.0.0.1", 0))
    with Counting(task), taken:
        graph = Graph(task.worker)
        graph.assign("ballast", graph.filled(80, MIB // 4))
        graph.run()
        for old, new, reason in [
            ("memory_limit", "memroy_limit", "unknown setting"),
            ('"1G"', '"64M"', "server.memory_limit"),
            ("server = {", f'server = {{ listen = "127.0.0.1:{taken.getsockname()[1]}";', "in use"),
            ("server = {", 'cluster = { job = "other"; jobs = { other = [ "127.0.0.1:0" ]; }; };'
                           "server = {", "/job:other"),
        ]:
            config.write_text(good.replace(old, new))
            assert reason in refusal(task)
        config.write_text(good)
        task.installation.replace("#!/bin/sh\nexit 2\n")
        assert "it exited with status 2" in refusal(task)
        task.installation.path.unlink()
        assert f"cannot run {task.installation.path}: No such file" in refusal(task)
    task.stop()


def test_a_new_process_that_hangs_is_killed(install, mortal):
    task = install()
    with Counting(task):
        mortal(task, "unprotecting", signal.SIGSTOP)
        assert "did not answer in 10s" in refusal(task, "--timeout", "1s")
    until(lambda: len(family(task)) == 1)
    task.stop()


def test_commands_wait_for_a_restart_and_a_stop_calls_it_off(install, mortal):
    task = install()
    mortal(task, "after 2", signal.SIGSTOP)

    def begin():
        restart = subprocess.Popen(task.command("restart"), stdout=subprocess.DEVNULL,
                                   stderr=subprocess.PIPE, text=True)
        known = set(family(task)[:1])
        return restart, until(lambda: [pid for pid in set(family(task)) - known
                                       if "T (stopped)" in open(f"/proc/{pid}/status").read()])[0]

    restart, new = begin()
    pause = subprocess.Popen(task.command("pause"), stdout=subprocess.DEVNULL)
    assert task.ask("status")["state"] == "serving"
    subprocess.run(["kill", "-CONT", str(new)], check=True)
    assert restart.wait(120) == pause.wait(120) == 0
    assert [task.ask("status")[key] for key in ("pid", "state")] == [new, "paused"]

    restart, new = begin()
    task.stop()
    assert "the daemon is stopping" in restart.communicate()[1]
    until(lambda: not is_running(new))


def test_it_refuses_while_a_step_cannot_finish_or_the_daemon_is_drained(start):
    task = start()
    step = task.block_a_step()
    assert "is blocked in starved" in refusal(task, "--timeout", "50ms")
    assert not step.done() and task.worker.outcome("GetStatus") == "OK"
    step.cancel()
    task.ask("drain")
    assert "the daemon is drained" in refusal(task)
    task.ask("resume")
    task.ask("restart")


def test_a_client_that_never_closes_does_not_keep_a_retired_process(start):
    task = start()
    retired = task.ask("restart")["pid"]
    with dismissed_client(task):
        until(lambda: time.sleep(0.1) or not is_running(retired))


def nearly_full(start, count):
    task = start('server = { memory_limit = "512M"; };')
    if task.is_sanitized():
        pytest.skip("a sanitizer keeps memory in its own way")
    graph = Graph(task.worker)
    for index in range(count):
        graph.assign(f"v{index}", graph.filled(int(0.85 * 512 * MIB) // 4 // count))
        if index % max(count // 50, 1) == 0:
            graph.run()
    graph.run()
    return task


@pytest.mark.parametrize("count", [1, 1000])
def test_with_memory_85_percent_full(start, count):
    task, peak = nearly_full(start, count), 0

    def watch():
        nonlocal peak
        peak = max(peak, footprint(task))

    with Counting(task), Repeating(watch):
        for _ in range(2):
            assert task.ask("restart")["shared_bytes"] > 0.85 * 512 * MIB
            task.until("status", lambda status: status["memory_shared_bytes"] < 2 * MIB)
    assert 0.85 * 512 * MIB < peak < 512 * MIB
    assert task.ask("variables", "--check")["variables"]
    task.stop()


def test_with_a_table_in_memory_that_is_85_percent_full(start):
    task, peak = start('server = { memory_limit = "512M"; };', {"ps": 1, "worker": 1}), 0
    if task.is_sanitized():
        pytest.skip("a sanitizer keeps memory in its own way")
    own = tf.distribute.Server(task.cluster.spec, job_name="worker", task_index=0)
    trainer = GraphTrainer(own.target, lambda make: Table(int(0.80 * 512 * MIB)))

    def watch():
        nonlocal peak
        peak = max(peak, footprint(task))

    with trainer.session:
        trainer.initialize()
        assert task.ask("status")["memory_used_bytes"] > 0.85 * 512 * MIB
        with Repeating(trainer.step, 0.001), Repeating(watch):
            assert task.ask("restart")["copied_bytes"] < MIB
            task.until("status", lambda status: not status["memory_shared_bytes"])
        total = trainer.total()
        task.ask("restart")
        assert peak < 512 * MIB and trainer.total() == total > 0


def test_small_tensors_that_do_not_fit_twice_are_refused(start):
    task = nearly_full(start, 10_000)
    with Counting(task):
        assert "small tensors have to be copied" in refusal(task)
        task.reconfigure("512M", "2G")
        task.ask("restart")
    assert len(task.ask("variables")["variables"]) == 10_001
    task.stop()
