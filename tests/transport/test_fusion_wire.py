"""Transfer.Pull and DeepRec's FuseRecvTensor, call by call. The test plays the other side."""

import concurrent.futures
import contextlib
import queue
import signal
import struct
import subprocess

import grpc
import numpy as np
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

import schema
from cluster import ROOT, until
from fusing import Daemons, needs_daemon
from harness import tensors
from harness.graph import Builder, Node, NodeDef, Output, needed_by
from wire import RECEIVER, UNLIMITED, Worker, outcome, signed

pytestmark = needs_daemon
PULL, FUSE = "/tensorworker.Transfer/Pull", "/tensorflow.WorkerService/FuseRecvTensor"
BATCH_MAX = 256 << 10
MOCK = "/job:stock/replica:0/task:0/device:CPU:0"
AttrValue = schema.message("tensorflow.AttrValue")
RecvTensorResponse = schema.message("tensorflow.RecvTensorResponse")


def our_messages(*names):
    listing = subprocess.run(["protoc-c", "-o/dev/stdout", "proto/transfer.proto"], cwd=ROOT,
                             capture_output=True, check=True).stdout
    pool = descriptor_pool.DescriptorPool()
    pool.Add(descriptor_pb2.FileDescriptorSet.FromString(listing).file[0])
    return [message_factory.GetMessageClass(pool.FindMessageTypeByName(f"tensorworker.{name}"))
            for name in names]


PullRequest, PullResponse, FuseRequest = our_messages("PullRequest", "PullResponse",
                                                      "FuseRecvTensorRequest")


class Task(Worker):
    """A daemon, and the graphs that make it send and receive."""

    def __init__(self, tasks, job):
        super().__init__(tasks.address(job))
        self.tasks, self.job, self.g = tasks, job, Builder()

    def stats(self):
        return self.tasks.ask(self.job, "stats")

    def until_waiting(self, count):
        until(lambda: self.stats()["receives_waiting"] == count)

    def send(self, name, value, to=RECEIVER):
        return self.g.op("_Send", value, tensor_name=name, send_device=self.device, recv_device=to,
                         send_device_incarnation=signed(self.incarnation))

    def dead(self):
        return self.g.op("Switch", 1.0, True)[0]

    def receive(self, name, source=MOCK):
        return self.g.op("_Recv", tensor_type=np.float32, tensor_name=name, send_device=source,
                         send_device_incarnation=7, recv_device=self.device)

    def receive_fused(self, names, source=MOCK, incarnation=7):
        """Floats, with the attributes that DeepRec's partitioner sets."""
        count = len(names)
        lists = dict(tensor_types=dict(type=["DT_FLOAT"] * count),
                     tensor_names=dict(s=[name.encode() for name in names]),
                     send_devices=dict(s=[source.encode()] * count),
                     recv_devices=dict(s=[self.device.encode()] * count),
                     send_device_incarnations=dict(i=[signed(incarnation)] * count))
        node = Node(NodeDef(name="fused", op="_FuseRecv",
                            attr={key: AttrValue(list=items) for key, items in lists.items()}))
        node.outputs = [Output(node, i, tensors.type_number(np.float32), "")
                        for i in range(count)]
        return node

    def run(self, step, *targets, fetches=()):
        sends = [self.send(f"fetch{i}", fetch) for i, fetch in enumerate(fetches)]
        graph = self.graph("")
        for node in needed_by([*targets, *sends]):
            node.write(graph.node).device = self.device
        handle = self.start("RegisterGraph", graph_def=graph).result().graph_handle
        return self.start("RunGraph", seconds=30, graph_handle=handle, step_id=step,
                          recv_key=[self.key(f"fetch{i}") for i in range(len(sends))])

    def fuse(self, step, keys, request_id=0):
        request = FuseRequest(step_id=step, rendezvous_key=keys, request_id=request_id)
        return self.channel.unary_unary(FUSE).future(request.SerializeToString(), timeout=30)


def fetched(run):
    return [tensors.decode(named.tensor).tolist() for named in run.result().recv]


@pytest.fixture
def tasks(tmp_path):
    with Daemons(tmp_path, "ps", "other", "stock") as tasks:
        tasks.start("ps")
        yield tasks


@pytest.fixture
def task(tasks):
    return Task(tasks, "ps")


@contextlib.contextmanager
def mock_peer(tasks, path, handler):
    """Serves one method at the address of MOCK."""
    service, method = path.strip("/").split("/")
    handlers = [grpc.method_handlers_generic_handler(service, {method: handler})]
    server = grpc.server(concurrent.futures.ThreadPoolExecutor(4), handlers, options=UNLIMITED)
    server.add_insecure_port(tasks.address("stock"))
    server.start()
    try:
        yield
    finally:
        server.stop(0).wait()


# The daemon answers Pull.


class Stream:
    def __init__(self, task):
        self.task, self.requests = task, queue.SimpleQueue()
        stub = task.channel.stream_stream(PULL, response_deserializer=PullResponse.FromString)
        self.call = stub(iter(self.requests.get, None), timeout=30)

    def ask(self, step, *names):
        keys = [name if ";" in name else self.task.key(name) for name in names]
        self.requests.put(PullRequest(step_id=step, key=keys).SerializeToString())

    def close(self):
        self.requests.put(None)

    def answers(self, count):
        """By number: a value, None if dead, or the name of an error's code."""
        codes = {code.value[0]: code.name for code in grpc.StatusCode}
        found = {}
        while len(found) < count:
            for answer in next(self.call).answer:
                tensor = tensors.TensorProto.FromString(answer.tensor)
                found[answer.number] = (codes[answer.error_code] if answer.error_code else
                                        tensors.decode(tensor).tolist() if answer.tensor else None)
        return found


def test_each_key_gets_its_own_answer(task):
    stream = Stream(task)
    stream.ask(1, "late", "a", "no;key")
    stream.ask(1, "dead", task.key("a", incarnation=1))
    task.run(1, task.send("a", 1.5), task.send("dead", task.dead())).result()
    assert stream.answers(4) == {1: 1.5, 2: "INVALID_ARGUMENT", 3: None, 4: "ABORTED"}
    stream.close()
    task.run(1, task.send("late", 2.5)).result()
    assert stream.answers(1) == {0: 2.5}
    assert not list(stream.call) and outcome(stream.call) == "OK"


@pytest.mark.parametrize("asks_first", [False, True])
def test_batches_are_full_but_bounded_and_large_messages_announced(task, asks_first):
    sizes = [1000] * 300 + [1 << 20] + [1000] * 300
    stream, names = Stream(task), [f"t{i}" for i in range(len(sizes))]
    if asks_first:
        stream.ask(1, *names)
        task.until_waiting(len(names))
    task.run(1, *(task.send(n, np.zeros(size, np.uint8)) for n, size in zip(names, sizes))).result()
    if not asks_first:
        stream.ask(1, *names)
    stream.close()
    messages = list(stream.call)
    assert sorted(a.number for m in messages for a in m.answer) == list(range(len(sizes)))
    assert len(messages) <= 6
    announced = [0] + [message.next_size for message in messages[:-1]]
    assert announced.count(BATCH_MAX) == 2
    for size, message in zip(announced, messages):
        assert message.ByteSize() <= (size or BATCH_MAX) + 16


@pytest.mark.parametrize("how", ["cancel", "garbage"])
def test_a_stream_that_ends_early_takes_no_tensor(task, how):
    stream = Stream(task)
    stream.ask(1, "a", "b")
    task.until_waiting(2)
    if how == "cancel":
        stream.call.cancel()
    else:
        stream.requests.put(b"\xff")
    task.until_waiting(0)
    assert outcome(stream.call) == ("CANCELLED" if how == "cancel" else "INVALID_ARGUMENT")
    task.run(1, task.send("a", 1.0)).result()
    assert task.outcome("RecvTensor", step_id=1, rendezvous_key=task.key("a")) == "OK"


def test_a_drain_refuses_new_steps_and_delivers_the_rest(tasks, task):
    stream = Stream(task)
    task.run(1, task.send("a", 1.0), task.send("b", 2.0)).result()
    stream.ask(2, "a")
    task.until_waiting(1)
    daemon = tasks.processes["ps", 0]
    daemon.send_signal(signal.SIGTERM)
    assert stream.answers(1) == {0: "UNAVAILABLE"}
    stream.ask(1, "a", "b")
    assert stream.answers(2) == {1: 1.0, 2: 2.0}
    assert daemon.wait(30) == 0
    assert outcome(stream.call) == "UNAVAILABLE"


# The daemon calls Pull.


def answer(**fields):
    return PullResponse(answer=[fields]).SerializeToString()


ONE = tensors.encode(1.0).SerializeToString()


@pytest.mark.parametrize("replies, code, text", [
    ([b"\xff"], "INTERNAL", "malformed"),
    ([b"\x0a\x01\xff"], "INTERNAL", "malformed"),
    ([], "INTERNAL", "without answering"),
    ([answer(number=9)], "INTERNAL", "not wanted"),
    ([answer(tensor=ONE)] * 2, "INTERNAL", "not wanted"),
    ([answer(tensor=b"\x08\x7f")], "INVALID_ARGUMENT", "dtype"),
    ([answer(error_code=12, error_message="its own")], "UNIMPLEMENTED", "its own"),
    ([answer(error_code=-5, error_message="x" * 9999)], "UNKNOWN", "xxx"),
    ([PullResponse(next_size=2**63).SerializeToString()], "INTERNAL", "without answering"),
])
def test_a_wrong_answer_fails_the_step(tasks, task, replies, code, text):
    def pull(requests, _):
        next(requests)
        yield from replies

    with mock_peer(tasks, PULL, grpc.stream_stream_rpc_method_handler(pull)):
        run = task.run(1, task.receive("a"), task.receive("b"))
        assert (outcome(run), text in run.details()) == (code, True), run.details()


def test_more_keys_than_one_message_holds(tasks, task):
    names, sizes = [f"{i}{'x' * 1000}" for i in range(600)], []

    def pull(requests, _):
        number = 0
        for request in requests:
            sizes.append(len(request))
            for key in PullRequest.FromString(request).key:
                value = tensors.encode(float(names.index(key.split(";")[3])))
                yield answer(number=number, tensor=value.SerializeToString())
                number += 1

    with mock_peer(tasks, PULL, grpc.stream_stream_rpc_method_handler(pull)):
        assert fetched(task.run(1, fetches=list(map(task.receive, names)))) == list(range(600))
    assert len(sizes) == 3 and max(sizes) < BATCH_MAX + 2000


# The daemon answers FuseRecvTensor.


def entries(frame):
    """(flag, payload) of each entry."""
    found, at = [], 8
    for _ in range(struct.unpack_from("<Q", frame)[0]):
        length, flag = struct.unpack_from("<QB", frame, at)
        found.append((flag, frame[at + 9:at + 9 + length]))
        at += 9 + length
    assert at == len(frame)
    return found


def without_time(payload):
    """Puts 1 in the place of send_start_micros, which must come before the tensor."""
    at = 2 * payload.startswith(b"\x10")
    assert payload[at] == 0x18
    return payload[:at] + b"\x18\x01" + payload[schema.read_varint(payload, at + 1)[1]:]


# Worked out from DeepRec's source: a live scalar 1.0, and a dead tensor.
LIVE = bytes.fromhex("1801 0a08 0801 2204 0000803f")
DEAD = bytes.fromhex("1001 1801 0a0a 0801 1204 12020800 2200")


def frame_of(*payloads):
    return struct.pack("<Q", len(payloads)) + b"".join(
        struct.pack("<QB", len(payload), 1) + payload for payload in payloads)


def test_the_frame_byte_for_byte(task):
    call = task.fuse(1, [task.key(name) for name in ("one", "dead", "empty", "text", "large")])
    task.until_waiting(5)
    large = np.arange(100_000, dtype=np.int32)
    task.run(1, task.send("large", large), task.send("text", [b"ab", b""]),
             task.send("dead", task.dead()),
             task.send("empty", np.zeros([2, 0], np.int64))).result()
    assert not call.done()
    task.run(1, task.send("one", 1.0)).result()
    flags, payloads = zip(*entries(call.result()))
    assert flags == (1, 1, 1, 0, 1)
    assert [without_time(payload) for payload in payloads[:3]] == [
        LIVE, DEAD, bytes.fromhex("1801 0a0e 0809 1208 12020802 12020800 2200")]
    assert RecvTensorResponse.FromString(payloads[3]).tensor.tensor_content == b"\x02\x00ab"
    assert payloads[4].endswith(b"\x22\x80\xb5\x18" + large.tobytes())
    assert task.stats()["tensors_per_call"] == 5


def test_bad_requests_are_answered_at_once_and_take_nothing(task):
    task.run(1, task.send("a", 1.0)).result()
    a = task.key("a")
    assert task.fuse(1, [], request_id=5).result() == bytes(8)
    for keys, request_id, code, text in [
            ([a], 5, "ABORTED", "The same RecvTensor (GrpcWorker) request was received twice"),
            ([a, task.key("b"), a], 0, "INVALID_ARGUMENT", "repeats the key"),
            ([a, f"{MOCK};7;{RECEIVER};b;0:0"], 0, "INVALID_ARGUMENT", "two tasks"),
            ([a, "b"], 0, "INVALID_ARGUMENT", "Invalid rendezvous key"),
            ([a, task.key("b", incarnation=1)], 0, "ABORTED", "incarnation")]:
        call = task.fuse(1, keys, request_id)
        assert (outcome(call), text in call.details()) == (code, True), call.details()
    assert without_time(entries(task.fuse(1, [a]).result())[0][1]) == LIVE


def test_a_reply_past_2_gib_is_refused_without_waiting_for_the_rest(task):
    shared, names = task.g.op("Fill", [16 << 20], 0), [f"t{i}" for i in range(33)]
    task.run(1, *(task.send(name, shared) for name in names)).result()
    call = task.fuse(1, [task.key(name) for name in ["never", *names]])
    assert outcome(call) == "INVALID_ARGUMENT" and "2 GiB" in call.details()
    assert task.stats()["receives_waiting"] == 0
    task.start("CleanupGraph", step_id=1).result()


def test_the_steps_failure_ends_the_call(task):
    call = task.fuse(1, [task.key("a"), task.key("b")])
    task.until_waiting(2)
    task.run(1, task.send("a", 1.0)).result()
    assert outcome(task.run(1, task.send("b", task.g.op("Div", 1, 0)))) == "INVALID_ARGUMENT"
    assert outcome(call) == "INVALID_ARGUMENT" and "zero" in call.details()


def test_cancelling_the_call_aborts_the_step(task):
    call = task.fuse(1, [task.key("a"), task.key("b")])
    task.until_waiting(2)
    call.cancel()
    task.until_waiting(0)
    assert outcome(task.run(1, task.send("a", 1.0))) == "CANCELLED"


# The daemon calls FuseRecvTensor.


def test_the_op_makes_one_call_and_reads_the_frame(tasks, task):
    requests = []

    def fuse(request, _):
        requests.append(FuseRequest.FromString(request))
        return frame_of(LIVE, DEAD)

    live, dead = task.receive_fused(["a", "b"])
    with mock_peer(tasks, FUSE, grpc.unary_unary_rpc_method_handler(fuse)):
        for step in (1, 2):
            assert fetched(task.run(step, fetches=task.g.op("Merge", [dead, live]))) == [1.0, 1]
    keys = [f"{MOCK};0000000000000007;{task.device};{name};0:0" for name in "ab"]
    assert [(r.step_id, list(r.rendezvous_key)) for r in requests] == [(1, keys), (2, keys)]
    assert len({0, *(request.request_id for request in requests)}) == 3


def test_a_wrong_frame_fails_the_step(tasks, task):
    good = frame_of(LIVE, LIVE)
    frames = [good[:size] for size in range(len(good))]
    frames += [good + b"\0", frame_of(LIVE), frame_of(LIVE, LIVE, LIVE),
               good[:8] + b"\xff" * 8 + good[16:]]
    replies = iter(frames)
    with mock_peer(tasks, FUSE, grpc.unary_unary_rpc_method_handler(lambda *_: next(replies))):
        for step, frame in enumerate(frames):
            assert outcome(task.run(step, task.receive_fused(["a", "b"]))) == "INTERNAL", frame


def test_a_peer_without_the_method_is_named(tasks, task):
    with mock_peer(tasks, PULL, grpc.unary_unary_rpc_method_handler(bytes)):
        run = task.run(1, task.receive_fused(["a"]))
        assert outcome(run) == "UNIMPLEMENTED" and tasks.address("stock") in run.details()


def test_between_two_daemons(tasks, task):
    tasks.start("other")
    other = Task(tasks, "other")
    for step, count in enumerate([3, 300, 1, 300]):
        names = [f"t{i}" for i in range(count)]
        run = task.run(step, fetches=task.receive_fused(names, other.device, other.incarnation))
        sends = [other.send(name, float(i), task.device) for i, name in enumerate(names)]
        other.run(step, *sends).result()
        assert fetched(run) == list(range(count))
    until(lambda: tasks.method("other", "FuseRecvTensor")["calls"] == 4)

    run = task.run(9, task.receive_fused(["a", "b"], other.device, other.incarnation))
    other.until_waiting(2)
    assert tasks.pulling("ps") == ["a", "b"]
    task.start("CleanupGraph", step_id=9).result()
    assert outcome(run) == "ABORTED"
    other.until_waiting(0)
