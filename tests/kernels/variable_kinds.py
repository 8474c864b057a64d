"""Variables of both kinds behind one interface, for the tests of the ops that update them."""

import numpy as np
import pytest


class Reference:
    prefix = ""

    def __init__(self, g, value):
        self.g = g
        self.node = g.op("VariableV2", shape=value.shape, dtype=value.dtype)
        self.assigned = g.op("Assign", self.node, value)

    def read(self, after=()):
        return self.g.op("Identity", self.node, after=after)


class Resource:
    prefix = "Resource"

    def __init__(self, g, value):
        self.g, self.dtype = g, value.dtype
        name = g.op("NoOp").name
        self.node = g.op("VarHandleOp", shape=value.shape, dtype=value.dtype, shared_name=name)
        self.assigned = g.op("AssignVariableOp", self.node, value)

    def read(self, after=()):
        return self.g.op("ReadVariableOp", self.node, dtype=self.dtype, after=after)


both_kinds = pytest.mark.parametrize("kind", [Reference, Resource])


def updated(g, kind, op, starts, *inputs, **attrs):
    """The values of new variables after `op`, whose inputs are those variables and `inputs`."""
    variables = [kind(g, np.asarray(start)) for start in starts]
    update = g.op(op, *[variable.node for variable in variables], *inputs,
                  after=[variable.assigned for variable in variables], **attrs)
    return [variable.read(after=[update]) for variable in variables]


def assert_refused_whole(g, kind, op, starts, *inputs, **attrs):
    """Both servers refuse the update, and the daemon's variables keep their values."""
    variables = [kind(g, start) for start in starts]
    g.run(targets=[variable.assigned for variable in variables])
    update = g.op(op, *[variable.node for variable in variables], *inputs, **attrs)
    g.run(targets=[update], fails="INVALID_ARGUMENT")

    def unchanged(_, ours):
        return g.servers.daemon.is_stock or all(map(np.array_equal, starts, ours))

    g.run([variable.read() for variable in variables], compare=unchanged)
