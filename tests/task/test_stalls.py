"""While one piece of work is stuck, only what needs the same thing waits, and nothing fails."""

import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import schema
import wire

MIB = 1 << 20
ROWS, WIDTH = 1 << 18, 64  # 64 MiB
READS_PER_PASS = 256


def handle(name):
    return tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=None, shared_name=name)


def fetching(task, build, seconds=120):
    graph = task.register(lambda: task.send(build(), "result"))
    return task.worker.start("RunGraph", seconds, graph_handle=graph,
                             step_id=next(task.worker.steps), recv_key=[task.worker.key("result")])


def floats(call):
    return np.frombuffer(call.result().recv[0].tensor.tensor_content, np.float32).tolist()


def corners(name="big"):
    rows = tf.raw_ops.ResourceGather(resource=handle(name), indices=[0, ROWS - 1], dtype=tf.float32)
    return rows[:, 0]


def add_to_corners():
    tf.raw_ops.ResourceScatterAdd(resource=handle("big"), indices=[0, ROWS - 1], updates=1.0)


def add_to_all():
    tf.raw_ops.ResourceStridedSliceAssign(ref=handle("big"), begin=[0], end=[ROWS], strides=[1],
                                          value=7.0)


def read(name):
    return tf.raw_ops.ReadVariableOp(resource=handle(name), dtype=tf.float32)


def save(prefix):
    return lambda: tf.raw_ops.SaveV2(prefix=prefix, tensor_names=["big"], shape_and_slices=[""],
                                     tensors=[read("big")])


def restore(prefix):
    return lambda: tf.raw_ops.AssignVariableOp(resource=handle("big"), value=tf.raw_ops.RestoreV2(
        prefix=prefix, tensor_names=["big"], shape_and_slices=[""], dtypes=[tf.float32])[0])


def assert_others_are_served(task):
    assert task.worker.channel.unary_unary("/grpc.health.v1.Health/Check")(b"", 60) == b"\x08\x01"
    assert floats(fetching(task, lambda: read("small"))) == [5]
    assert task.ask("memory")["resource_bytes"] == 4 * ROWS * WIDTH + 4


@pytest.fixture
def task(odd_disk, start):
    """One serving thread, one compute thread, and no room for a copy of `big`."""
    task = start('server = { serving_threads = 1; compute_threads = 1; memory_limit = "96M"; };')
    task.run(lambda: tf.raw_ops.AssignVariableOp(
        resource=handle("big"), value=tf.raw_ops.Fill(dims=[ROWS, WIDTH], value=1.0))).result()
    task.assign({"small": 5.0})
    yield task
    task.stop()


@pytest.mark.parametrize("how", ["save", "snapshot"])
def test_a_stuck_writer_holds_up_only_an_update_that_has_no_room(task, odd_disk, tmp_path, how):
    prefix = str(tmp_path / "saved")
    with ThreadPoolExecutor(1) as operator:
        with odd_disk.being("stuck"):
            writing = (task.run(save(prefix)) if how == "save"
                       else operator.submit(task.ask, "snapshot", prefix))
            odd_disk.await_victim()
            task.run(add_to_corners).result()
            assert floats(fetching(task, corners)) == [2, 2]
            assert 0 < task.ask("memory")["old_row_bytes"] < MIB

            whole = task.run(add_to_all)
            task.until("waits", lambda answer: answer["waits"])
            assert_others_are_served(task)
            assert not whole.done()
        writing.result()
    whole.result()
    assert floats(fetching(task, corners)) == [7, 7]
    assert np.all(tf.train.load_variable(prefix, "big") == 1)
    assert task.ask("memory")["old_row_bytes"] == 0


def test_readers_of_a_variable_being_restored_wait_and_can_give_up(task, odd_disk, tmp_path):
    task.run(save(str(tmp_path / "saved"))).result()
    task.run(add_to_corners).result()
    with odd_disk.being("stuck", after=READS_PER_PASS + READS_PER_PASS // 2):
        restoring = task.run(restore(str(tmp_path / "saved")))
        odd_disk.await_victim()
        patient, impatient = fetching(task, corners), fetching(task, corners)
        task.until("waits", lambda answer: len(answer["waits"]) == 2)
        impatient.cancel()
        task.until("waits", lambda answer: len(answer["waits"]) == 1)
        assert_others_are_served(task)
    restoring.result()
    assert floats(patient) == [1, 1]


@pytest.mark.parametrize("damage, code", [
    ("printf x | dd of={} bs=1 seek=67108860 conv=notrunc", "DATA_LOSS"),
    ("truncate -s -1 {}", "DATA_LOSS"), ("rm {}", "NOT_FOUND")])
def test_a_bad_checkpoint_changes_nothing(task, tmp_path, damage, code):
    task.run(save(str(tmp_path / "saved"))).result()
    task.run(add_to_corners).result()
    subprocess.run(damage.format(tmp_path / "saved.data-00000-of-00001"), shell=True, check=True)
    assert wire.outcome(task.run(restore(str(tmp_path / "saved")))) == code
    assert floats(fetching(task, corners)) == [2, 2]


def test_graphs_compile_while_the_disk_holds_every_thread_that_it_can(odd_disk, start, tmp_path):
    task = start('server = { compute_threads = 1; };')
    task.assign({"big": np.ones(MIB, np.float32), "small": 5.0})
    with odd_disk.being("stuck"):
        saves = [task.run(save(str(tmp_path / f"saved{index}"))) for index in range(8)]
        odd_disk.await_victim()
        assert floats(fetching(task, tf.function(lambda: read("small") + 1))) == [6]
    assert {wire.outcome(call) for call in saves} == {"OK"}
    task.stop()


def test_a_stale_file_handle_is_an_error_that_clients_retry(task, odd_disk, tmp_path):
    with odd_disk.being("stale"):
        assert wire.outcome(task.run(save(str(tmp_path / "saved")))) == "ABORTED"
    task.run(save(str(tmp_path / "saved"))).result()


def serve_tensors(address, may_go_on):
    """A trainer that sends the headers of each reply, and then the tensor when it may."""
    reply = schema.message("tensorflow.RecvTensorResponse")(
        tensor=dict(dtype="DT_FLOAT", float_val=[3])).SerializeToString()

    def answer(_, context):
        context.send_initial_metadata(())
        may_go_on.wait()
        return reply

    server = grpc.server(ThreadPoolExecutor(32), [grpc.method_handlers_generic_handler(
        "tensorflow.WorkerService", {"RecvTensor": grpc.unary_unary_rpc_method_handler(answer)})])
    server.add_insecure_port(address)
    server.start()
    return server


def test_a_frozen_trainer_stands_in_nobody_elses_way(start):
    task = start('server = { memory_limit = "64M"; }; transport = { fuse = false; };',
                 {"ps": 1, "worker": 2})
    thawed, awake = threading.Event(), threading.Event()
    awake.set()
    servers = list(map(serve_tensors, task.cluster.spec["worker"], (thawed, awake)))

    def pull(trainer):
        sender = f"/job:worker/replica:0/task:{trainer}/device:CPU:0"
        return fetching(task, lambda: tf.add_n(
            [task.receive(tf.float32, f"gradient{index}", sender, 1) for index in range(10)]))

    try:
        frozen, given_up = pull(0), pull(0)
        task.until("stats", lambda stats: stats["transfers_waiting"] >= 15)
        for _ in range(5):
            assert floats(pull(1)) == [30]
        assert task.ask("stats")["transfers_waiting"] >= 15
        given_up.cancel()
        task.until("stats", lambda stats: stats["transfers_waiting"] <= 10)
    finally:
        thawed.set()
    assert floats(frozen) == [30]
    task.stop()
    for server in servers:
        server.stop(0)
