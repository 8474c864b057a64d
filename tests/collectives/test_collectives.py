"""Collectives among daemons and stock tasks. A bare client gives each task its part of a step."""

import itertools
import json
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from tensorflow.python.ops import collective_ops as ops

import schema
import wire
from cluster import Cluster, Daemon, daemon_under_test, run_to_end

DAEMON = daemon_under_test()
pytestmark = pytest.mark.skipif(not DAEMON, reason="needs the daemon")

LEADER = "/job:ps/replica:0/task:0"
SETTINGS = f'collectives = {{ leader = "{LEADER}"; }};'
EAGER = 0  # The step of every collective outside graph mode.
PATIENCE = 60
KEYS = itertools.count(1)


class Member:
    """One device of a running task."""

    def __init__(self, cluster, job, index, device=0):
        self.cluster, self.task = cluster, (job, index)
        self.worker = wire.Worker(cluster.spec[job][index])
        own = self.worker.start("GetStatus", PATIENCE).result().device_attributes[device]
        self.device, self.incarnation = own.name, own.incarnation

    def start(self, build, step):
        """Starts a step that fetches the list of tensors that `build` makes."""
        # Stock shares the kernels of stateful nodes that have one name.
        with (tf.Graph().as_default() as graph, tf.device(self.device),
              tf.name_scope(f"graph{next(KEYS)}")):
            sends = [tf.raw_ops.Send(tensor=output, tensor_name=f"out{i}", send_device=self.device,
                                     send_device_incarnation=wire.signed(self.incarnation),
                                     recv_device=self.device, client_terminated=True)
                     for i, output in enumerate(build())]
        graph_def = schema.message("tensorflow.GraphDef").FromString(
            graph.as_graph_def().SerializeToString())
        for node in graph_def.node:
            node.op = "_Send" if node.op == "Send" else node.op
        handle = self.worker.start("RegisterGraph", PATIENCE, graph_def=graph_def,
                                   collective_graph_key=1).result().graph_handle
        keys = [f"{self.device};{self.incarnation:016x};{self.device};out{i};0:0"
                for i in range(len(sends))]
        return self.worker.start("RunGraph", PATIENCE, graph_handle=handle, step_id=step,
                                 recv_key=keys)

    def sum(self, value, size, group, step, instance=1, **options):
        return self.start(lambda: [ops.all_reduce_v2(np.float32(value), size, group, instance,
                                                     **options)], step)

    def ask(self, command):
        return Daemon(self.cluster, *self.task).ask(command)

    def until_waits(self, reason, count=1):
        deadline = time.monotonic() + PATIENCE
        while True:
            waits = [wait for wait in self.ask("waits")["waits"] if wait["reason"] == reason]
            if len(waits) == count:
                return waits
            assert time.monotonic() < deadline, waits


def fetched(call):
    named = sorted(call.result().recv, key=lambda named: int(named.name.split(";")[3][3:]))
    return [tf.make_ndarray(each.tensor) for each in named]


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """In order of rank: eleven daemons, where task 10 precedes task 2, and a stock task with two
    devices."""
    config = tf.ConfigProto(device_count={"CPU": 2},
                            experimental={"collective_group_leader": LEADER})
    with Cluster({"ps": 11, "worker": 1}, ["ps"], tmp_path_factory.mktemp("c"), DAEMON) as cluster:
        cluster.start("ps", "worker", server_config=config.SerializeToString(),
                      settings=SETTINGS + "response_cache = { enabled = true; };")
        yield [*(Member(cluster, "ps", index) for index in sorted(range(11), key=str)),
               *(Member(cluster, "worker", 0, device) for device in range(2))]
        cluster.stop_daemons()


@pytest.fixture
def trio(tmp_path):
    """Three daemons. The job `worker` has an address, but is not started."""
    with Cluster({"ps": 3, "worker": 1}, ["ps"], tmp_path, DAEMON) as cluster:
        cluster.start("ps", settings=SETTINGS)
        yield [Member(cluster, "ps", index) for index in range(3)]
        cluster.stop_daemons()


def run_everywhere(members, build):
    """What each member fetches from `build(rank, keys)`; `keys()` are those of a new instance."""
    group, step = next(KEYS), next(KEYS)

    def part(rank):
        instances = itertools.count(1)
        return lambda: build(rank, lambda: (len(members), group, next(instances)))
    calls = [member.start(part(rank), step) for rank, member in enumerate(members)]
    return [fetched(call) for call in calls]


def assert_all_have(results, expected):
    for outputs in results:
        for got, want in zip(outputs, expected, strict=True):
            np.testing.assert_array_equal(got, want, strict=True)


def test_reductions_are_cut_as_stock_cuts_them(mixed):
    """80 floats make five chunks that end on a boundary, which stock widens all the same."""
    members, random = mixed[-5:], np.random.default_rng(0)
    xs = [random.integers(-9, 9, (5, length)).astype(dtype) for length, dtype in [
        (0, "f4"), (1, "f4"), (80, "f4"), (81, "f4"), (333, "f2"), (1001, "i8"), (50_001, "f8")]]
    results = run_everywhere(members, lambda rank, keys: [
        output for x in xs for output in (
            ops.all_reduce_v2(x[rank], *keys()),
            ops.all_reduce(tf.constant(x[rank]), *keys(), subdiv_offsets=[0, 1, -1]))])
    assert_all_have(results, [x.sum(0, x.dtype) for x in xs for _ in range(2)])


def test_every_way_to_reduce(mixed):
    members, random = mixed[-4:-1], np.random.default_rng(1)
    whole = random.integers(-9, 9, (3, 15_000), np.int32)
    real = np.where(random.random(whole.shape) < 0.1, np.nan, whole).astype(np.float32)
    ways = [dict(merge_op="Min"), dict(merge_op="Max"), dict(merge_op="Mul"), dict(final_op="Div")]
    results = run_everywhere(members, lambda rank, keys: [
        ops.all_reduce_v2(x[rank], *keys(), **way) for x in (whole, 3 * real) for way in ways])
    assert_all_have(results, [result.astype(x.dtype) for x in (whole, 3 * real)
                              for result in (x.min(0), x.max(0), x.prod(0), x.sum(0) / 3)])


def test_a_large_reduction_is_subdivided_as_stock_does_it(mixed):
    """Over 8 MiB for each of three members: one ring, two by default, and three of five allowed."""
    def build(rank, keys):
        x = tf.fill([6_300_000], rank + 1.0)
        totals = [ops.all_reduce_v2(x, *keys(), max_subdivs_per_device=most) for most in (-1, 0, 5)]
        return [extreme(total) for total in totals for extreme in (tf.reduce_min, tf.reduce_max)]
    assert_all_have(run_everywhere(mixed[-3:], build), np.float32([6] * 6))


def test_gather_and_all_to_all_keep_the_order_of_ranks(mixed):
    x = np.arange(13 * 13 * 3, dtype=np.int32).reshape(13, 13, 3)
    results = run_everywhere(mixed, lambda rank, keys: [
        ops.all_gather_v2(x[rank], *keys()), ops.all_gather(tf.constant(x[rank]), *keys()),
        ops.all_gather_v2(x[rank, :, :0], *keys()), ops.all_to_all_v2(x[rank], *keys()),
        ops.all_to_all_v2(x[rank, :, :0], *keys())])
    for rank, outputs in enumerate(results):
        rows = np.concatenate(x)
        assert_all_have([outputs], [rows, rows, rows[:, :0], x[:, rank], x[:, rank, :0]])


@pytest.mark.parametrize("first, last", [(0, 13), (9, 13)])
def test_broadcast_from_every_rank(mixed, first, last):
    members = mixed[first:last]
    xs = [np.arange(source * 400, dtype=np.float32) for source in range(len(members))]

    def broadcast(rank, source, keys):
        x = xs[source]
        if source % 2:
            return (ops.broadcast_send(tf.constant(x), x.shape, x.dtype, *keys()) if rank == source
                    else ops.broadcast_recv(x.shape, x.dtype, *keys()))
        return (ops.broadcast_send_v2(x, *keys()) if rank == source
                else ops.broadcast_recv_v2(x.shape, x.dtype, *keys()))
    assert_all_have(run_everywhere(members, lambda rank, keys: [
        broadcast(rank, source, keys) for source in range(len(members))]), xs)


def test_a_peer_that_enabled_collective_ops_shares_a_group(trio):
    calls = [member.sum([1, 2], 3, 1, EAGER) for member in trio[:2]]
    output = run_to_end([sys.executable, Path(__file__).with_name("collective_peer.py"),
                         json.dumps(trio[0].cluster.spec), LEADER])
    assert "the sum is [12.0, 24.0]" in output
    assert_all_have(map(fetched, calls), [np.float32([12, 24])])


@pytest.mark.parametrize("step", [EAGER, 7])
def test_a_member_with_another_shape_fails_all(trio, step):
    calls = [member.sum(np.ones(99 + (member is trio[2])), 3, 1, step) for member in trio]
    for call in calls:
        assert wire.outcome(call) == "INVALID_ARGUMENT" and "Shape mismatch" in call.details()


@pytest.mark.parametrize("step", [EAGER, 7])
def test_a_member_that_dies_fails_the_others(trio, step):
    assert_all_have(map(fetched, [member.sum(1, 3, 1, 5) for member in trio]), [np.float32(3)])
    calls = [member.sum(np.ones(99), 3, 1, step, instance=2) for member in trio[:2]]
    waits = trio[0].until_waits("peer", count=4)
    assert {wait["task"] for wait in waits} == {"/job:ps/replica:0/task:2"}
    assert all(wait["tensor"].startswith("collective 1:2:0:0:") for wait in waits)
    trio[0].cluster.kill("ps", 2)
    for call in calls:
        assert wire.outcome(call) == "UNAVAILABLE" and "task:2" in call.details()


@pytest.mark.parametrize("is_source", [True, False])
def test_a_broadcast_notices_a_death_without_a_call_open(trio, is_source):
    assert_all_have(map(fetched, [member.sum(1, 2, 1, 5) for member in trio[:2]]), [np.float32(2)])
    trio[0].cluster.kill("ps", 1)
    call = trio[0].start(lambda: [ops.broadcast_send_v2(1.0, 2, 1, 2) if is_source
                                  else ops.broadcast_recv_v2([1], tf.float32, 2, 1, 2)], 6)
    assert wire.outcome(call) == "UNAVAILABLE" and "task:1" in call.details()


@pytest.mark.parametrize("index", [0, 2], ids=["leader", "member"])
def test_a_group_goes_on_after_a_restart(trio, index):
    def attempt(step):
        calls = [member.sum(np.ones(99), 3, 1, step) for member in trio]
        while not any(call.done() for call in calls):
            trio[1].ask("status")
        if any(call.done() and call.exception() for call in calls):  # As a master would.
            for member in trio:
                member.worker.start("CleanupGraph", step_id=step).result()
        return calls if not any([call.exception() for call in calls]) else None

    assert attempt(1)
    trio[0].cluster.restart("ps", index, settings=SETTINGS)
    trio[index] = Member(trio[0].cluster, "ps", index)
    calls = attempt(2) or attempt(3) or attempt(4)
    assert_all_have(map(fetched, calls), [np.full(99, 3, np.float32)])


def test_timeouts(trio):
    for group, member in enumerate(trio[:2], 2):
        call = member.sum(1, 2, group, group, timeout=0.05)
        assert wire.outcome(call) == "DEADLINE_EXCEEDED" and "group to be full" in call.details()
    assert_all_have(map(fetched, [member.sum(1, 2, 1, 5) for member in trio[:2]]), [np.float32(2)])
    assert wire.outcome(trio[0].sum(1, 2, 1, 6, timeout=0.05)) == "DEADLINE_EXCEEDED"
    trio[0].until_waits("group", count=0)


def test_a_group_that_loses_a_member_fails_and_can_be_formed_anew(trio):
    staying, leaving = (member.sum(1, 3, 1, 5) for member in trio[:2])
    waits = trio[0].until_waits("group", count=2)
    assert {wait["task"][-6:] for wait in waits} == {"task:0", "task:1"}
    assert [wait["task"] for wait in trio[1].until_waits("peer")] == [LEADER]
    leaving.cancel()
    assert wire.outcome(staying) == "CANCELLED" and "task:1" in staying.details()
    assert_all_have(map(fetched, [member.sum(1, 3, 1, 6) for member in trio]), [np.float32(3)])


def test_the_leader_refuses_what_does_not_fit(trio):
    leader = trio[0].worker

    def join(task, size=2, key=1):
        device = dict(name=f"/job:worker/replica:0/task:{task}/device:CPU:0", incarnation=1)
        return leader.start("CompleteGroup", PATIENCE, group_key=key, group_size=size,
                            device_type="CPU", device_attributes=device)

    def instance(task, key=1, **fields):
        return leader.start("CompleteInstance", PATIENCE, group_key=key, type=1, data_type=1,
                            device=f"/job:worker/replica:0/task:{task}/device:CPU:0", **fields)

    assert leader.outcome("CompleteGroup", group_size=1) == "INVALID_ARGUMENT"
    assert [wire.outcome(join(0, size)) for size in (0, -1, 2**30)] == ["INVALID_ARGUMENT"] * 3
    assert [*map(wire.outcome, [join(0, 2, key=2), join(1, 3, key=2)])] == ["INTERNAL"] * 2
    assert [*map(wire.outcome, [join(0), join(0), join(1)])] == ["OK"] * 3
    assert wire.outcome(join(2)) == "INTERNAL"
    assert wire.outcome(instance(0, key=9)) == "FAILED_PRECONDITION"
    assert wire.outcome(instance(2)) == "INVALID_ARGUMENT"
    assert wire.outcome(instance(0, shape=dict(unknown_rank=True))) == "INVALID_ARGUMENT"

    abandoned = instance(0)
    trio[0].until_waits("group")
    abandoned.cancel()
    trio[0].until_waits("group", count=0)
    receiver = instance(0)
    assert instance(1, is_source=True).result().source_rank == receiver.result().source_rank == 1
    assert wire.outcome(instance(0, is_source=True)) == "INTERNAL"

    waiting = join(0, key=3)
    trio[0].until_waits("group")
    trio[0].cluster.stop_daemons()
    assert wire.outcome(waiting) == "UNAVAILABLE"


def test_step_ids_go_on_from_the_last_step_that_ended(trio):
    def next_ids():
        answer = trio[0].worker.start("GetStepSequence", graph_key=[4, 5]).result()
        return [sequence.next_step_id for sequence in answer.step_sequence]
    first, other = next_ids()
    assert first != other and next_ids() == [first, other]
    trio[0].worker.start("CleanupGraph", step_id=first).result()
    assert next_ids() == [first + 1, other]


@pytest.mark.parametrize("setting, sizes", [
    ("", [4096, 4096, 1808]), ("recv_buf_max_chunk = 5000;", [5000, 5000]),
    ("recv_buf_max_chunk = -1;", [10_000])])
def test_recv_buf(trio, setting, sizes):
    """The test stands in for rank 1, which is ps 1, as the receiver of a broadcast."""
    cluster, x = trio[0].cluster, np.arange(2500, dtype=np.float32)
    cluster.restart("ps", 0, settings=f"{SETTINGS} transport = {{ {setting} }};"
                    "response_cache = { enabled = true; };")
    source, receiver = Member(cluster, "ps", 0), trio[1]
    fetch = dict(step_id=5, buf_rendezvous_key="1:1:0:0:0:0:1", src_device=source.device,
                 dst_device=receiver.device, src_incarnation=source.incarnation, request_id=9)
    assert source.worker.outcome("RecvBuf", **{**fetch, "src_incarnation": 1}) == (
        "FAILED_PRECONDITION")
    abandoned = source.worker.start("RecvBuf", PATIENCE, **{**fetch, "request_id": 8})
    source.until_waits("unstarted")
    abandoned.cancel()
    source.until_waits("unstarted", count=0)

    sending = source.start(lambda: [ops.broadcast_send_v2(x, 2, 1, 1)], 5)
    source.worker.start("CompleteGroup", PATIENCE, group_key=1, group_size=2, device_type="CPU",
                        device_attributes=dict(name=receiver.device,
                                               incarnation=receiver.incarnation)).result()
    for _ in range(2):
        reply = source.worker.start("RecvBuf", PATIENCE, **fetch).result()
        pieces = schema.message("tensorflow.RecvBufRespExtra")()
        assert reply.require_ack and reply.transport_options.Unpack(pieces)
        assert [len(piece) for piece in pieces.tensor_content] == sizes
        assert b"".join(pieces.tensor_content) == x.tobytes()
    assert_all_have([fetched(sending)], [x])
    source.worker.start("MarkRecvFinished", request_id=9).result()
    assert source.worker.outcome("RecvBuf", **fetch) == "ABORTED"
