"""The collective ops in a group of one. tests/collectives has larger groups."""

import itertools

import numpy as np

from harness import FLOATS, INDICES, values

GROUP = 1
INSTANCES = itertools.count(1)
SHAPES = [(1,), (1, 0), (1, 37), (1, 3, 2)]


def inputs(size=1):
    return size, GROUP, next(INSTANCES)


def attributes(size=1):
    return dict(zip(["group_size", "group_key", "instance_key"], inputs(size)))


def test_reduce(g, rng):
    for dtype in FLOATS + INDICES:
        for merge, final in [("Add", "Id"), ("Add", "Div"), ("Mul", "Id"), ("Max", "Id")]:
            for shape in [(), (0,), (37,)]:
                x = values(rng, dtype, shape, special=True)
                how = dict(merge_op=merge, final_op=final, exact=True)
                g.check("CollectiveReduce", x, subdiv_offsets=[0], **attributes(), **how)
                g.check("CollectiveReduceV2", x, *inputs(), [], **how)


def test_gather_and_all_to_all(g, rng):
    for dtype, shape in itertools.product(FLOATS + INDICES, SHAPES):
        x = values(rng, dtype, shape, special=True)
        g.check("CollectiveGather", x, shape=shape, **attributes(), exact=True)
        g.check("CollectiveGatherV2", x, *inputs(), [], exact=True)
        g.check("CollectiveAllToAllV2", x, *inputs(), [], exact=True)


def test_broadcast_send(g, rng):
    for dtype, shape in itertools.product([*FLOATS, *INDICES, np.bool_], [(), *SHAPES]):
        x = values(rng, dtype, shape, special=True)
        g.check("CollectiveBcastSend", x, shape=shape, **attributes(), exact=True)
        g.check("CollectiveBcastSendV2", x, *inputs(), exact=True)


def test_broadcast_without_a_source(g):
    """Stock would fail every later collective."""
    refused = dict(T=np.float32, fails="INTERNAL", message="source", daemon_only=True)
    g.check("CollectiveBcastRecv", shape=[2], **attributes(), **refused)
    g.check("CollectiveBcastRecvV2", *inputs(), [2], **refused)


def test_bad_arguments(g):
    x, add = np.float32([1, 2]), dict(merge_op="Add", final_op="Id")
    g.check("CollectiveReduceV2", x, *inputs(size=0), [], **add, fails=True)
    g.check("CollectiveReduceV2", x, [1], GROUP, 1, [], **add, fails=True)
    g.check("CollectiveBcastSend", x, shape=[3], **attributes(), fails=True)

    refused = dict(fails="INVALID_ARGUMENT", daemon_only=True)
    g.check("CollectiveReduceV2", x, *inputs(), [], merge_op="Pow", final_op="Id", **refused)
    g.check("CollectiveReduceV2", x, *inputs(size=2**31 - 1), [], **add, **refused)
    g.check("CollectiveReduce", x, subdiv_offsets=[0] * 65, **attributes(), **add, **refused)
    g.check("CollectiveGatherV2", np.float32(1), *inputs(), [], **refused)
    g.check("CollectiveGatherV2", g.empty(np.float32, [2**58, 0]), *inputs(size=99), [], **refused)
    g.check("CollectiveAllToAllV2", x, *inputs(), [], **refused)
    g.check("CollectiveBcastRecvV2", *inputs(), [-1], T=np.float32, **refused)
    g.check("CollectiveBcastRecv", shape=[None], T=np.float32, **attributes(), **refused)
