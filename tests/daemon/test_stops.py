"""A stop never throws away the only copy, and what it keeps opens whole."""

import json
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import wire
from task import DAEMON

MIB = 1 << 20


def keeping(folder):
    return f'drain = {{ snapshot = "{folder}"; }};'


def values(task, build):
    """What the tensors from `build` are, with the daemon as the master."""
    with tf.Graph().as_default(), tf.Session("grpc://" + task.cluster.spec["ps"][0]) as session:
        return session.run(build())


def read(name, dtype=tf.float32, container=""):
    handle = tf.raw_ops.VarHandleOp(dtype=dtype, shape=None, shared_name=name, container=container)
    return tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype)


def check(tmp_path, folder):
    (tmp_path / "checked.conf").write_text(keeping(folder))
    return subprocess.run([DAEMON, "--config", tmp_path / "checked.conf", "--check"],
                          capture_output=True, text=True)


def failed_start(task):
    tf_config = json.dumps(dict(cluster=task.cluster.spec, task=dict(type="ps", index=0)))
    return subprocess.run([DAEMON, "--config", task.cluster.scratch / "ps0.conf"], text=True,
                          capture_output=True, timeout=120, env={"TF_CONFIG": tf_config})


@pytest.fixture
def mount(tmp_path):
    disk = tmp_path / "disk"

    def mount(options):
        disk.mkdir()
        if subprocess.run(["mount", "-t", "tmpfs", "-o", options, "none", disk]).returncode:
            pytest.skip("needs the right to mount")
        return disk
    yield mount
    if disk.is_mount():
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_version_1_opens_whole(start, tmp_path):
    shutil.copytree(Path(__file__).with_name("version-1.snapshot"), tmp_path / "last")
    task = start(keeping(tmp_path / "last"))
    weights, step, other_step, words = values(task, lambda: [
        tf.raw_ops.VariableV2(shape=[2, 2], dtype=tf.float32, shared_name="weights"),
        read("step", tf.int64), read("step", tf.int64, "other"), read("words", tf.string)])
    assert weights.tolist() == [[1, 2], [3, 4]] and (step, other_step) == (7, 8)
    assert words.tolist() == [b"one", b""]
    task.stop()


def test_every_mutable_table_comes_back(start, tmp_path):
    def tables():
        return [
            tf.raw_ops.MutableHashTableV2(key_dtype=tf.string, value_dtype=tf.int64,
                                          shared_name="a"),
            tf.raw_ops.MutableHashTableOfTensorsV2(key_dtype=tf.int64, value_dtype=tf.string,
                                                   value_shape=[2], shared_name="b"),
            tf.raw_ops.MutableDenseHashTableV2(empty_key=tf.constant([0, 0], tf.int64),
                                               deleted_key=tf.constant([-1, -1], tf.int64),
                                               value_dtype=tf.float32, initial_num_buckets=8,
                                               shared_name="c")]

    keys = [np.array(["x", "y"]), np.array([3, 4]), np.array([[1, 2], [0, 5]])]
    kept = [np.array([1, 2]), np.array([[b"p", b"q"], [b"", b"r"]]), np.float32([0.5, 1.5])]
    task = start(keeping(tmp_path / "last"))
    task.assign({"a-keys": 9.0})
    values(task, lambda: [tf.raw_ops.LookupTableInsertV2(table_handle=t, keys=k, values=v)
                          for t, k, v in zip(tables(), keys, kept)])
    values(task, lambda: tf.FIFOQueue(2, [tf.float32], shared_name="queue").enqueue(1.0))
    task.stop()
    assert "1 variables and 3 tables and 1 other resources" in task.log()

    (tmp_path / "last/resume").unlink()  # They come back by their names too.
    task.restart(keeping(tmp_path / "last"))
    found = values(task, lambda: [
        tf.raw_ops.LookupTableFindV2(table_handle=t, keys=k, default_value=np.zeros_like(v[0]))
        for t, k, v in zip(tables(), keys, kept)])
    assert [each.tolist() for each in found] == [each.tolist() for each in kept]
    assert values(task, lambda: read("a-keys")) == 9
    task.stop()


@pytest.mark.parametrize("rescue", ["mend", "reload", "resume", "none"])
def test_it_stays_up_with_the_only_copy_until_told_again(start, tmp_path, rescue):
    parent = tmp_path / "in"
    task = start(keeping(parent / "last"))
    task.assign({"step": 5.0})
    parent.rmdir()
    parent.write_text("a file in the folder's place")

    task.process.send_signal(signal.SIGTERM)
    status = task.until("status", lambda status: "warning" in status)
    assert status["state"] == "drained" and "stop it again" in status["warning"]
    assert task.ask("snapshot", str(tmp_path / "rescued"))["variables"] == 1
    if rescue == "resume":
        task.ask("resume")
        task.assign({"step": 5.0})
        assert "only copy" in task.ctl("shutdown").stderr
    if rescue == "reload":
        task.reconfigure(f"{parent}/last", f"{tmp_path}/elsewhere/last")
        parent = tmp_path / "elsewhere"
    elif rescue != "none":
        parent.unlink()

    task.process.send_signal(signal.SIGTERM)
    assert task.process.wait(120) == (74 if rescue == "none" else 0)
    assert rescue == "none" or tf.train.load_variable(f"{parent}/last/variables", "step") == 5


def test_the_snapshot_that_was_loaded_makes_way_only_if_that_helps(mount, start):
    disk = mount("size=6m")
    task = start(keeping(disk / "last"))
    for value in (1, 2):
        # Not from a constant, since the graph is kept too.
        task.run(lambda: tf.raw_ops.AssignVariableOp(
            resource=tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=None, shared_name="v"),
            value=tf.fill([MIB], float(value)))).result()
        task.stop()
        task.restart(keeping(disk / "last"))
        assert task.ask("variables")["variables"][0]["bytes"] == 4 * MIB
        assert values(task, lambda: read("v")[-1]) == value

    task.assign({"too_much": np.zeros(MIB, np.float32)})
    assert "No space" in task.ctl("shutdown").stderr
    assert tf.train.load_variable(f"{disk}/last.loaded/variables", "v")[-1] == 2


@pytest.mark.parametrize("options, inside, cause", [("rw", "", "mount point"),
                                                    ("ro", "last", "Read-only"),
                                                    ("ro", "a/b/last", "Read-only")])
def test_a_folder_that_could_not_be_written_is_refused_early(mount, start, tmp_path, options,
                                                             inside, cause):
    folder = mount(options) / inside
    checked = check(tmp_path, folder)
    assert checked.returncode == 74 and cause in checked.stderr

    task = start(keeping(tmp_path / "good"))
    with pytest.raises(AssertionError, match="tensorworkerctl: drain.snapshot"):
        task.reconfigure(f"{tmp_path}/good", str(folder))
    task.stop()
    started = failed_start(task)
    assert started.returncode == 74 and cause in started.stderr


@pytest.mark.skipif(not DAEMON, reason="needs the daemon")
def test_checking_leaves_nothing_behind(tmp_path):
    assert check(tmp_path, tmp_path / "not/yet/last").returncode == 0
    assert [path.name for path in tmp_path.iterdir()] == ["checked.conf"]


@pytest.mark.parametrize("stop_was_cut_short", [False, True])
def test_the_newest_snapshot_wins_on_nfs(odd_disk, start, tmp_path, stop_was_cut_short):
    task = start(keeping(tmp_path / "last"))
    task.assign({"step": 2.0})
    shutil.copytree(Path(__file__).with_name("version-1.snapshot"), tmp_path / "last")
    task.stop()
    if stop_was_cut_short:
        (tmp_path / "last").rename(tmp_path / "last.new")
        shutil.copytree(Path(__file__).with_name("version-1.snapshot"), tmp_path / "last")
    task.restart(keeping(tmp_path / "last"))
    assert values(task, lambda: read("step")) == 2
    assert len(list(tmp_path.glob("last.replaced-*"))) == 1 + stop_was_cut_short
    task.stop()


def test_a_slow_load_keeps_the_service_manager_informed(odd_disk, start, tmp_path, monkeypatch):
    task = start(keeping(tmp_path / "last"))
    task.assign({"v": np.zeros(MIB, np.float32)})
    task.stop()
    monkeypatch.setenv("NOTIFY_SOCKET", f"@{tmp_path}"[:100])
    monkeypatch.setenv("WATCHDOG_USEC", "100000")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{tmp_path}"[:100])
        manager.settimeout(60)
        with odd_disk.being("stuck"):
            task.cluster.restart("ps", 0, settings=keeping(tmp_path / "last"))
            heard = {manager.recv(99).split(b"=")[0] for _ in range(12)}
    assert heard == {b"WATCHDOG", b"EXTEND_TIMEOUT_USEC"}
    assert wire.Worker(task.cluster.spec["ps"][0]).outcome("GetStatus") == "OK"


def test_a_damaged_snapshot_stops_the_start_with_its_exit_code(start, tmp_path):
    task = start(keeping(tmp_path / "last"))
    task.assign({"v": 1.0})
    task.stop()
    (tmp_path / "last/variables.index").write_bytes(b"damaged")
    started = failed_start(task)
    assert started.returncode == 74 and "move it away" in started.stderr
