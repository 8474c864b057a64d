"""Stacks and tensor arrays. Each lasts for one step, so a case is one run."""

import numpy as np
import pytest

from harness import ALL_DTYPES, NUMBERS, RESOURCE, values


class Stack:
    """Builds ops that run in the order in which they were made."""

    def __init__(self, g, version, dtype=np.float32, max_size=-1):
        self.g, self.version, self.dtype = g, version, dtype
        self.handle = self.last = g.op("Stack" + version, *[max_size][:len(version)],
                                       elem_type=dtype)

    def op(self, name, *inputs, **attrs):
        self.last = self.g.op(f"Stack{name}{self.version}", self.handle, *inputs, after=self.last,
                              **attrs)
        return self.last

    def pop(self):
        return self.op("Pop", elem_type=self.dtype)


@pytest.mark.parametrize("version", ["", "V2"])
def test_stack(g, rng, version):
    for dtype in ALL_DTYPES:
        stack = Stack(g, version, dtype)
        pushed = [stack.op("Push", values(rng, dtype, shape)) for shape in [(), (0,), (3, 2)] * 2]
        popped = [stack.pop() for _ in range(4)]
        g.run(pushed, popped, targets=[stack.op("Close")], exact=True)
    g.run(Stack(g, version).pop(), fails=True)
    g.run(Stack(g, version).op("Push", 1), fails=True)
    closed = Stack(g, version)
    closed.op("Close")
    g.run(closed.op("Push", 1.0), fails=True)


def test_stack_is_bounded_and_new_in_each_step(g):
    stack = Stack(g, "V2", max_size=1)
    first = stack.op("Push", 1.0)
    g.run(first)
    g.run(first)
    g.run(stack.op("Push", 2.0), fails=True)


class Array:
    """As Stack: each op waits for the one before."""

    def __init__(self, g, size=3, dtype=np.float32, made=None, **attrs):
        self.g, self.dtype = g, dtype
        self.last = made or g.op("TensorArrayV3", size, dtype=dtype, **attrs)
        self.handle = self.last[0]

    def op(self, name, *inputs, **attrs):
        flow = [] if name == "CloseV3" else [0.0]
        self.last = self.g.op("TensorArray" + name, self.handle, *inputs, *flow, after=self.last,
                              **attrs)
        return self.last

    def write(self, index, value):
        self.op("WriteV3", index, value)
        return self

    def read(self, index):
        return self.op("ReadV3", index, dtype=self.dtype)

    def gather(self, indices, **attrs):
        return self.op("GatherV3", indices, dtype=self.dtype, **attrs)

    def concat(self, **attrs):
        return self.op("ConcatV3", dtype=self.dtype, **attrs)

    def gradient(self, source="gradients", after=None):
        if after:
            self.last = after.last
        return Array(self.g, dtype=self.dtype, made=self.op("GradV3", source=source))


def test_write_and_read(g, rng):
    for dtype in ALL_DTYPES:
        array = Array(g, 3, dtype, clear_after_read=False)
        for index, shape in [(2, ()), (0, (0, 2)), (1, (3, 5))]:
            array.write(index, values(rng, dtype, shape))
        results = [array.read(index) for index in (0, 1, 2, 1)] + [array.op("SizeV3")]
        g.run(results, targets=[array.op("CloseV3")], exact=True)


def test_scatter_gather_split_and_concat(g, rng):
    for dtype in ALL_DTYPES:
        rows = Array(g, 0, dtype, dynamic_size=True)
        rows.op("ScatterV3", [4, 0, 2], values(rng, dtype, (3, 2, 3)))
        runs = Array(g, 4, dtype)
        runs.op("SplitV3", values(rng, dtype, (7, 2)), [2, 0, 4, 1])
        g.run(rows.gather([2, 4, 0]), rows.op("SizeV3"), runs.concat(), exact=True)


def test_what_was_never_written_is_zero(g):
    g.run(Array(g, element_shape=[2]).write(1, [1.0, 2.0]).gather([0, 1, 2]))
    g.run(Array(g, identical_element_shapes=True).write(1, [1.0, 2.0]).concat())
    g.run(Array(g).gather([1], element_shape=[3]))
    g.run(Array(g, 0).gather([], element_shape=[3]))
    g.run(Array(g, 0).concat(element_shape_except0=[3]))


def test_misuse(g):
    def after(array, *steps):
        for name, *inputs in steps:
            array.read(*inputs) if name == "read" else array.op(name, *inputs)
        return array.last

    write = ("WriteV3", 0, 1.0)
    for bad in [
            Array(g, -1).op("SizeV3"), Array(g, [1]).op("SizeV3"), Array(g).read(0),
            Array(g).read(3), Array(g).read(-1), Array(g).read([0]), Array(g).write(3, 1.0).last,
            Array(g, dynamic_size=True).write(-1, 1.0).last, Array(g).write(0, 1).last,
            Array(g).write(0, 1.0).op("ReadV3", 0, dtype=np.int32),
            Array(g, element_shape=[2]).write(0, 1.0).last,
            Array(g, identical_element_shapes=True).write(0, 1.0).write(1, [1.0]).last,
            after(Array(g), write, write), after(Array(g), write, ("read", 0), ("read", 0)),
            after(Array(g, element_shape=[]), ("read", 0), write),
            after(Array(g), ("CloseV3",), ("SizeV3",)),
            Array(g).write(0, 1.0).write(1, [1.0]).gather([0, 1]), Array(g).gather([]),
            Array(g).write(0, 1.0).gather([0], element_shape=[2]), Array(g, 0).concat(),
            Array(g, 1).write(0, 1.0).concat(),
            Array(g, 2).write(0, [[1.0]]).write(1, [[1.0, 2.0]]).concat(),
            Array(g).op("ScatterV3", [0, 1], [1.0]), Array(g).op("ScatterV3", [3], [1.0]),
            Array(g).op("SplitV3", [1.0, 2.0], [1, 1]), Array(g).op("SplitV3", [1.0], [1, 1, 1]),
            Array(g).op("SplitV3", 1.0, [1, 0, 0])]:
        g.run(bad, fails=True)
    for bad in [Array(g).op("SplitV3", [1.0], [2, -1, 0]), Array(g).op("ScatterV3", [0], 1.0),
                Array(g, dynamic_size=True).write(2**31 - 1, 1.0).last]:
        g.run(bad, fails="INVALID_ARGUMENT", daemon_only=True)


def test_gradients_add_up_per_source(g, rng):
    for dtype in NUMBERS:
        forward = Array(g, 3, dtype).write(0, values(rng, dtype, 4))
        forward.write(1, np.ones((2, 2), dtype)).read(1)
        term = g.const(values(rng, dtype, 4))
        first = forward.gradient().write(0, term).write(0, term)
        again = forward.gradient(after=first).write(0, values(rng, dtype, 4))
        other = forward.gradient("other", after=again)
        g.run(again.read(0), again.read(1), other.read(0), term)


def test_gradient_of_a_split_and_with_a_longer_shape(g):
    forward = Array(g, 2)
    forward.op("SplitV3", np.ones((5, 2), np.float32), [2, 3])
    g.run(forward.gradient().write(1, np.ones((3, 2), np.float32)).concat())
    made = g.op("TensorArrayGradWithShape", forward.handle, 0.0, [4], source="batch",
                after=forward.last)
    g.run(Array(g, made=made).read(1))


def test_misuse_of_gradients(g):
    g.run(Array(g).write(0, 1.0).gradient().write(0, [1.0]).last, fails=True)
    g.run(Array(g).gradient().gradient().op("SizeV3"), fails=True)
    growing = Array(g, dynamic_size=True)
    growing.gradient()
    g.run(growing.write(3, 1.0).last, fails=True)


def test_array_survives_on_a_stack(g):
    array, stack = Array(g).write(0, 5.0), Stack(g, "V2", RESOURCE)
    stack.op("Push", g.op("Identity", array.handle, after=array.last))
    assert g.check("TensorArrayReadV3", stack.pop(), 0, 0.0, dtype=np.float32)[0] == 5


def test_long_chain_of_stacks_is_freed(g):
    """Each stack holds the only handle of the one before, so all go with the last."""
    def link(f, i, previous):
        stack = Stack(f, "V2", RESOURCE)
        return f.op("AddV2", i, 1), f.op("Identity", stack.handle, after=stack.op("Push", previous))

    types, count = [np.int32, RESOURCE], 150000
    loop = g.op("While", [0, Stack(g, "V2").handle], body=g.function(types, link),
                cond=g.function(types, lambda f, i, _: f.op("Less", i, count)))
    assert g.run(loop[0], daemon_only=True)[0] == count
