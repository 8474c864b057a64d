"""After a stop and a start the task is the same one, or else its clients are told."""

import shutil

import grpc
import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from tensorflow.core.protobuf import config_pb2

import every_role
import wire
from cluster import ROOT, free_address
from coordination_wire import Leader, enrol
from eager_wire import FLOAT, Context, op, send, variable
from outages import keeping, patiently, start_again, stop_and_start
from stateful import EVERY_KIND


@pytest.fixture
def task(start, tmp_path):
    return start(keeping(tmp_path / "last"))


def take_steps(task, between, isolated):
    """The steps of all kinds go side by side."""
    with tf.Graph().as_default(), tf.Session("grpc://" + task.address, config=tf.ConfigProto(
            isolate_session_state=isolated)) as session:
        tf.set_random_seed(1)
        scripts = {kind.__name__: kind() for kind in EVERY_KIND}
        results = []
        for index in range(max(map(len, scripts.values()))):
            fetches = {name: steps[index] for name, steps in scripts.items() if index < len(steps)}
            results.append(patiently(lambda: session.run(fetches)))
            between()
        return results


@pytest.mark.parametrize("isolated", [False, True])
def test_stops_between_its_steps_change_nothing_for_a_session(task, isolated):
    undisturbed = take_steps(task, lambda: None, isolated=True)
    disturbed = take_steps(task, lambda: stop_and_start(task.cluster), isolated)
    np.testing.assert_equal(disturbed, undisturbed)
    task.stop()


def test_a_master_keeps_its_callables_and_its_parts_on_other_tasks(start, tmp_path):
    task = start(keeping(tmp_path / "last"), {"ps": 1, "other": 1})
    task.cluster.start("other")
    with tf.Graph().as_default(), tf.Session("grpc://" + task.address) as session:
        with tf.device("/job:other"):
            far = tf.Variable(0, use_resource=True)
        near, step = tf.Variable(0, use_resource=True), tf.placeholder(tf.int32, [])
        session.run(tf.global_variables_initializer())
        both = near.assign_add(step) + far.assign_add(step)
        call = session._make_callable_from_options(
            config_pb2.CallableOptions(feed=[step.name], fetch=[both.name]))
        assert call(np.int32(1)) == [2] and session.run(both, {step: 1}) == 4
        assert session.partial_run(session.partial_run_setup([both], [step]), both, {step: 1}) == 6

        stop_and_start(task.cluster)
        assert patiently(lambda: call(np.int32(1))) == [8] and session.run(both, {step: 1}) == 10
        assert task.ask("stats")["master_compilations"] == 0
        assert session.partial_run(session.partial_run_setup([both], [step]), both, {step: 1}) == 12
        assert session.run(far * 10) == 60  # It extends the graph.
    task.stop()


@pytest.mark.parametrize("source", ["this release", "version-2.snapshot"])
def test_every_role_comes_back(start, tmp_path, source):
    settings = every_role.settings(tmp_path / "last")
    if source != "this release":
        shutil.copytree(ROOT / "tests/daemon" / source, tmp_path / "last")
    task = start(settings)
    if source == "this release":
        every_role.fill(task)
        for _ in range(2):
            task.stop()
            task.restart(settings)
    every_role.check(task)
    task.stop()


def test_a_coordinated_task_stays_registered(start, tmp_path):
    task = start(keeping(tmp_path / "last"), {"ps": 2})
    task.cluster.restart("ps", 1)  # The leader needs no snapshot.
    workers = [wire.Worker(address) for address in task.cluster.spec["ps"]]
    for index in (1, 0):
        enrol(workers[index], task.cluster.spec, index, "/job:ps/task:1",
              heartbeat_timeout_in_ms=600_000, enable_health_check=True)
    leader = Leader(workers[1].channel)
    leader.until("ps0", 3)
    task.until("tasks", lambda answer: answer["membership"] == "connected")
    stop_and_start(task.cluster)
    assert leader.states("ps0") == ["ps0 3 0"] and task.ask("tasks")["membership"] == "connected"
    assert task.log().count("registered with") == 1
    task.stop()


def test_a_request_that_is_sent_again_does_not_run_again(task):
    request = every_role.begin_session(task, isolated=False) | dict(request_id=9)
    every_role.end_session(task, request)
    stop_and_start(task.cluster)
    task.worker = wire.Worker(task.address)
    with pytest.raises(grpc.RpcError, match="received twice"):
        every_role.end_session(task, request)


def crash(task, last):
    start_again(task.cluster)
    task.cluster.kill("ps", 0)


def load_twice(task, last):
    crash(task, last)
    last.with_suffix(".loaded").rename(last)


def restore_a_backup(task, last):
    shutil.copytree(last, last.with_suffix(".backup"))
    crash(task, last)
    last.with_suffix(".backup").rename(last)


def rename_the_task(task, last):
    task.cluster.spec["ps"].insert(0, free_address())
    task.task = "ps", 1


@pytest.mark.parametrize("mishap, named_are_kept", [
    (crash, False), (load_twice, True), (restore_a_backup, True), (rename_the_task, True)])
def test_no_client_goes_on_unaware(task, tmp_path, mishap, named_are_kept):
    before, context = task.worker.incarnation, Context(task.worker)
    graph = task.register(lambda: tf.no_op())
    task.assign({"named": 1.0})
    task.stop()
    mishap(task, tmp_path / "last")
    task.restart(keeping(tmp_path / "last"))

    context.worker = task.worker
    assert task.worker.incarnation != before
    assert context.outcome("KeepAlive") == "ABORTED"
    assert task.worker.outcome("RunGraph", graph_handle=graph, step_id=1) == "ABORTED"
    assert len(task.ask("variables")["variables"]) == named_are_kept
    assert ("clients must start anew" in task.log()) == named_are_kept


def test_a_folder_that_is_moved_goes_on_elsewhere(task, tmp_path):
    before, context = task.worker.incarnation, Context(task.worker, view=3)
    context.enqueue(variable(1), send(2, [1, 2]), op(3, "AssignVariableOp", 1, 2, dtype=FLOAT))
    task.stop()
    shutil.copytree(tmp_path / "last", tmp_path / "far/last")
    task.restart(keeping(tmp_path / "far/last"))

    context.worker = task.worker
    assert task.worker.incarnation == before and context.call("KeepAlive").context_view_id == 3
    context.enqueue(op(4, "AssignAddVariableOp", 1, 2, dtype=FLOAT),
                    op(5, "ReadVariableOp", 1, dtype=FLOAT))
    assert context.value(5) == [2, 4] and context.value(2) == [1, 2]
    task.stop()


def test_nothing_is_accepted_that_the_snapshot_would_miss(odd_disk, task):
    task.assign({"v": np.zeros(1 << 20, np.float32)})
    with odd_disk.being("stuck"):
        task.process.terminate()
        odd_disk.await_victim()
        assert task.worker.outcome("CleanupAll") == "UNAVAILABLE"
    assert task.process.wait(120) == 0
