"""DeepRec's _FuseRecv and _HostFuseRecv within one task. Stock TensorFlow has neither."""

import numpy as np
import pytest

from harness import ALL_DTYPES, assert_same, op_definitions, values
from harness.servers import DEVICE
from wire import signed

pytestmark = pytest.mark.parametrize("op", ["_FuseRecv", "_HostFuseRecv"])


@pytest.fixture(autouse=True)
def declared(op, monkeypatch):
    lists = dict(Tout="type", tensor_types="type", tensor_names="string", send_devices="string",
                 recv_devices="string", send_device_incarnations="int")
    definition = type(op_definitions()["_Recv"])(
        name=op, output_arg=[dict(name="tensors", type_list_attr="Tout")],
        attr=[dict(name=name, type=f"list({kind})") for name, kind in lists.items()])
    monkeypatch.setitem(op_definitions(), op, definition)


def send(g, name, value):
    return g.op("_Send", value, tensor_name=name, send_device=DEVICE, recv_device=DEVICE,
                send_device_incarnation=0)


def receive(g, op, names, dtypes, **changes):
    count = len(names)
    attrs = dict(Tout=dtypes, tensor_names=names, send_devices=[DEVICE] * count,
                 recv_devices=[DEVICE] * count,
                 send_device_incarnations=[signed(g.servers.daemon.incarnation)] * count)
    return g.op(op, **attrs | changes)


@pytest.mark.parametrize("left_out", [None, "Tout", "tensor_types"])
def test_outputs_follow_the_order_of_the_names(g, rng, op, left_out):
    sent = [values(rng, dtype, [i % 4, 3]) for i, dtype in enumerate(ALL_DTYPES)]
    names = [f"t{len(sent) - i}" for i in range(len(sent))]
    node = receive(g, op, names, list(ALL_DTYPES), tensor_types=list(ALL_DTYPES))
    if left_out:
        del node.proto.attr[left_out]
    sends = [send(g, name, value) for name, value in zip(names, sent)]
    for want, got in zip(sent, g.run(node, targets=sends[::-1], daemon_only=True), strict=True):
        assert_same(want, got, None, None, True, "output")


@pytest.mark.parametrize("live", [(False, False), (False, True), (True, False), (True, True)])
def test_the_node_is_dead_only_when_every_tensor_is(g, op, live):
    sends = [send(g, name, g.op("Switch", 5, is_live)[1]) for name, is_live in zip("ab", live)]
    node = receive(g, op, ["a", "b"], [np.int32] * 2)
    for probe, is_live in zip([*node, g.const(5, after=node)], [*live, any(live)]):
        inverse = g.op("Switch", 6, not is_live)[1]
        merged = g.op("Merge", [probe, inverse])
        assert g.run(merged[0], targets=sends, daemon_only=True) == [5 if is_live else 6]


def test_it_waits_for_every_tensor_and_can_be_cancelled(g, op):
    waiting = g.start(receive(g, op, ["a", "b"], [np.int32] * 2), targets=[send(g, "a", 1)],
                      daemon_only=True)
    waiting.assert_blocked()
    waiting.cancel()


def test_bad_nodes(g, op):
    two = [np.int32] * 2
    other = DEVICE.replace("task:0", "task:1")
    for node, message in [
            (receive(g, op, [], []), "at least one"),
            (receive(g, op, ["a", "a"], two), "repeats the key"),
            (receive(g, op, ["a", "b"], two, send_devices=[DEVICE, other]), "two tasks"),
            (receive(g, op, ["a", "b"], two, send_devices=[other] * 2), "not in its cluster"),
            (receive(g, op, ["a", "b"], two, recv_devices=[DEVICE]), "1 names for 2"),
            (receive(g, op, ["a", "b"], two, send_device_incarnations=[1]), "one entry for each"),
            (receive(g, op, ["a", "b"], two, send_devices=["x", "x"]), "Invalid rendezvous key"),
            (receive(g, op, ["sent"], [np.float32]), "the graph declares")]:
        g.run(targets=[node, send(g, "sent", 1)], fails="INVALID_ARGUMENT", message=message,
              daemon_only=True)
