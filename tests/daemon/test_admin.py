"""tensorworkerctl and the daemon's lifecycle, with variables and steps to look at."""

import json
import os
import pty
import shutil
import signal
import subprocess

import numpy
import pytest
import tensorflow.compat.v1 as tf

import wire
from cluster import method_in
from task import DAEMON

pytestmark = pytest.mark.skipif(not DAEMON, reason="stock TensorFlow has no admin socket")


def test_variables_are_listed_and_checked(start):
    task = start()
    long = numpy.zeros(300_000, numpy.float16)
    long[[0, -1]] = numpy.nan, -numpy.inf
    task.assign({"long": long, "a\n\x1b[2J": [[1, 2, 3]], "z": [complex(0, numpy.inf)]})
    task.worker.start("CreateWorkerSession", session_handle="s",
                      isolate_session_state=True).result()
    task.assign({"own": True}, session_handle="s", create_worker_session_called=True)

    listed = task.ask("variables")["variables"]
    assert [(v["name"], v["dtype"], v["shape"], v["bytes"], v["session"]) for v in listed] == [
        ("long", "half", [300_000], 600_000, None), ("z", "complex128", [1], 16, None),
        ("a\n\x1b[2J", "int32", [1, 3], 12, None), ("own", "bool", [], 1, "s")]
    assert "a\\n\\x1b[2J  int32" in task.ctl("variables").stdout
    assert [s["isolated"] for s in task.ask("sessions")["sessions"] if s["handle"] == "s"] == [True]

    checked = task.ctl("--json", "variables", "--check")
    assert checked.returncode == 1 and "NaN or Inf in 2 of 4" in checked.stderr
    assert [(v["nan"], v["inf"]) for v in json.loads(checked.stdout)["variables"]] == [
        (1, 1), (0, 1), (0, 0), (0, 0)]


def test_a_full_daemon_answers_and_can_be_given_room(start, tmp_path):
    task = start()
    values = numpy.arange(1 << 19, dtype=numpy.float32)
    task.assign({"w": values})
    config = tmp_path / "ps0.conf"
    roomy = config.read_text()
    config.write_text(roomy.replace("server = {", 'server = { memory_limit = "1M";'))
    task.ask("reload")
    status = task.ask("status")
    assert status["memory_used_bytes"] > status["memory_limit_bytes"]

    assert task.ask("variables", "--check")["variables"][0]["name"] == "w"
    task.ctl("snapshot", "rescued", cwd=tmp_path, check=True)
    numpy.testing.assert_equal(tf.train.load_variable(str(tmp_path / "rescued"), "w"), values)
    assert "storage.roots" in task.ctl("snapshot", str(tmp_path.parent / "outside")).stderr

    config.write_text(roomy)
    task.ask("reload")
    task.assign({"more": values})


def test_a_snapshot_is_loaded_once(start, tmp_path):
    settings = f'drain = {{ snapshot = "{tmp_path}/last"; }};'
    task = start(settings)
    task.assign({"w": [1.0, 2.0]})
    assert task.cluster.kill("ps", 0, signal.SIGTERM) == 0
    task = start(settings)
    assert [v["name"] for v in task.ask("variables")["variables"]] == ["w"]
    task.cluster.kill("ps", 0)
    assert start(settings).ask("variables")["variables"] == []


def test_waits_name_what_is_missing(start):
    task = start()
    step = task.block_a_step()
    receive = task.worker.start("RecvTensor", seconds=120, step_id=-2**63,
                                rendezvous_key=task.worker.key("gradient"))
    blocked, early = task.until("waits", lambda answer: len(answer["waits"]) == 2)["waits"]
    assert (blocked["reason"], blocked["tensor"]) == ("blocked", "starved")
    assert (early["reason"], early["step"]) == ("unstarted", str(-2**63))
    assert "gradient" in early["tensor"] and early["task"].startswith("/job:worker")
    assert not step.done() and not receive.done()


def test_a_drain_shows_progress_and_gives_way_to_resume(start):
    task = start('drain = { timeout = "1h"; };')
    step = task.block_a_step()
    terminal, line = pty.openpty()
    with subprocess.Popen(task.command("drain"), stderr=line) as drain:
        os.close(line)
        shown = b""
        while b"steps in flight 1, remaining" not in shown:
            shown += os.read(terminal, 100)
        assert task.ask("status")["state"] == "draining"
        task.ask("resume")
        assert drain.wait() == 1
    os.close(terminal)
    assert not step.done()


@pytest.mark.parametrize("command", ["drain", "shutdown"])
def test_the_deadline_cuts_and_says_so(start, command):
    task = start('drain = { timeout = "50ms"; };')
    step = task.block_a_step()
    drain = task.ctl("--json", command)
    result = json.loads(drain.stdout)
    assert (drain.returncode, result["finished_in_time"], result["steps_cut"]) == (1, False, 1)
    assert wire.outcome(step) == "UNAVAILABLE"
    if command == "drain":
        task.until("status", lambda status: not status["steps_in_flight"])
        task.process.terminate()
    assert task.process.wait() == (0 if command == "drain" else 1)


def test_a_second_signal_cuts_at_once(start):
    task = start('drain = { timeout = "1h"; };')
    step = task.block_a_step()
    task.process.send_signal(signal.SIGTERM)
    task.until("status", lambda status: status["state"] == "draining")
    assert "stopping" in task.ctl("resume").stderr
    task.process.send_signal(signal.SIGINT)
    assert task.process.wait() == 1
    assert wire.outcome(step) == "UNAVAILABLE"


def test_it_exits_when_idle_only_after_its_clients_have_gone(start):
    task = start('drain = { exit_when_idle = "1ms"; };')
    # Each frame of `top` takes a second, and idleness is looked at every second.
    task.ctl("top", "2", check=True)
    task.worker.start("CreateWorkerSession", session_handle="s").result()
    task.ctl("top", "2", check=True)
    assert task.ask("status")["state"] == "serving"
    task.worker.start("DeleteWorkerSession", session_handle="s").result()
    assert task.process.wait() == 0


def test_counters_agree_in_every_form(start):
    task = start()
    with subprocess.Popen(task.command("--json", "top"), stdout=subprocess.PIPE) as top:
        top.stdout.readline()
        for _ in range(3):
            assert task.worker.outcome("Tracing") == "UNIMPLEMENTED"
        assert any(method["method"] == "Tracing" and method["errors_per_second"] > 0
                   for _, frame in zip(range(60), top.stdout)
                   for method in json.loads(frame)["methods"])
        top.kill()

    stats = task.until("stats", lambda stats: method_in(stats, "Tracing")["calls"] == 3)
    counted = method_in(stats, "Tracing")
    assert counted["errors"] == 3 and 0 < counted["p50_seconds"] <= counted["p99_seconds"]

    metrics = task.ctl("metrics", check=True).stdout
    labels = 'service="tensorflow.WorkerService",method="Tracing"'
    assert f"tensorworker_rpc_errors_total{{{labels}}} 3\n" in metrics
    assert f'tensorworker_rpc_latency_seconds_bucket{{{labels},le="+Inf"}} 3\n' in metrics


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_promtool_accepts_the_metrics(start):
    task = start()
    task.assign({"w": 1.0})
    metrics = task.ctl("metrics", check=True).stdout
    assert "_bucket{" in metrics
    subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)
