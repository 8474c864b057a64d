"""Runs a graph on both servers and judges what comes back."""

import contextlib
import dataclasses
import re
from collections.abc import Callable

import grpc
import numpy as np
import pytest

import schema
from wire import RECEIVER, signed

from . import tensors
from .compare import assert_same
from .graph import (Builder, Node, Output, PerServer, functions_of, needed_by, node_of,
                    op_definitions)
from .servers import DEVICE, Session, Step

GraphDef = schema.message("tensorflow.GraphDef")
PRODUCER = 2129  # The GraphDef version of TensorFlow 2.19.
NO_KERNEL = re.compile(r"No registered '\w+' OpKernel|No OpKernel was registered"
                       r"|Value for attr '\w+' of \w+ is not in the list of allowed values")
TRANSFERS = ("_Send", "_Recv", "_HostSend", "_HostRecv")


@dataclasses.dataclass
class Expectation:
    rtol: float | None = None
    atol: float | None = None
    exact: bool = False
    compare: Callable | None = None
    fails: bool | str = False
    may_fail: bool = False
    message: str = ""
    daemon_only: bool = False


def _flatten(items):
    if isinstance(items, (Node, Output)):
        return [items]
    return [leaf for item in items for leaf in _flatten(item)]


def _transfer(name, receiver=DEVICE):
    return dict(tensor_name=name, send_device=DEVICE, recv_device=receiver,
                send_device_incarnation=0, client_terminated=receiver == DEVICE)


class Plan:
    """The part of a graph that some fetches and targets need, registered on demand."""

    def __init__(self, fetches, targets, announces_start):
        builder = Builder()
        self.outputs = [output for fetch in fetches
                        for output in (fetch.outputs if isinstance(fetch, Node) else [fetch])]
        self.fetch_names = [f"fetch_{position}" for position in range(len(self.outputs))]
        self.roots = [node_of(root) for root in fetches + targets]
        sends = [builder.op("_Send", output, **_transfer(name))
                 for output, name in zip(self.outputs, self.fetch_names)]
        if announces_start:
            sends.append(builder.op("_Send", 0, **_transfer("started", RECEIVER)))
        self.nodes = needed_by(self.roots + sends)
        self.functions = functions_of(self.nodes)
        self.handles = {}

    def ops(self):
        inner = [node for function in self.functions for node in function.nodes]
        return {node.op for node in self.nodes + inner} | ({"_Retval"} if inner else set())

    def step(self, session, feeds):
        if session not in self.handles:
            self.handles[session] = session.register(self._graph_for(session.server))
        return Step(session, self.handles[session], self.fetch_names, feeds)

    def deregister(self):
        for session, handle in self.handles.items():
            session.deregister(handle)

    def describe(self):
        return "\n".join(_describe(node) for node in needed_by(self.roots)[-12:])

    def _graph_for(self, server):
        # Stock runs an op that has been retired only in a graph from before that.
        retired = [op_definitions()[op].deprecation.version for op in self.ops()]
        producer = min((version - 1 for version in retired if version), default=PRODUCER)
        graph = GraphDef(versions=dict(producer=producer))
        graph.library.function.extend(function.proto for function in self.functions)
        for node in self.nodes:
            written = node.write(graph.node, on_stock=server.role == "stock")
            written.device = DEVICE
            if node.op in TRANSFERS and not written.attr["send_device_incarnation"].i:
                written.attr["send_device_incarnation"].i = signed(server.incarnation)
        return graph


def _describe(node):
    if node.op == "Const":
        proto = node.proto.attr["value"].tensor
        try:
            with np.printoptions(threshold=24, edgeitems=3):
                text = repr(tensors.decode(proto))
        except ValueError:
            text = str(proto)
        shape = [dim.size for dim in proto.tensor_shape.dim]
        return f"  {node.name} = {tensors.type_name(proto.dtype)}{shape} {_one_line(text)}"
    arguments = [source.name for source in node.inputs] + [f"^{n.name}" for n in node.after]
    arguments += [f"{key}={{{_one_line(value)}}}" for key, value in sorted(node.proto.attr.items())]
    return f"  {node.name} = {node.op}({', '.join(arguments)})"


def _one_line(value):
    return " ".join(str(value).split())[:240]


def _judge(stock, ours, expect):
    """`stock` is None if only the daemon was asked."""
    __tracebackhide__ = True
    if stock and stock.code != ours.code:
        raise AssertionError(f"stock gives {stock}\nthe daemon gives {ours}")
    who = f"stock gives {stock}, like the daemon" if stock else f"the daemon gives {ours}"
    if ours.code == "OK":
        if expect.fails:
            raise AssertionError(f"the run should fail, but {who}")
    elif not (expect.fails or expect.may_fail):
        raise AssertionError(f"the run should succeed, but {who}")
    elif isinstance(expect.fails, str) and expect.fails != ours.code:
        raise AssertionError(f"the run should fail with {expect.fails}, but {who}")
    if not stock or ours.code != "OK":
        return
    if expect.compare:
        verdict = expect.compare(stock.values, ours.values)
        if verdict is not None and not verdict:
            raise AssertionError(f"stock gives {stock.values}\nthe daemon gives {ours.values}")
        return
    for position, (want, got) in enumerate(zip(stock.values, ours.values, strict=True)):
        assert_same(want, got, expect.rtol, expect.atol, expect.exact, f"output {position}")


class Case(Builder):
    """The `g` of a test. The docstring of this package is its manual."""

    def __init__(self, servers, scratch):
        self.servers, self.scratch = servers, scratch
        self.stock, self.daemon = Session(servers.stock), Session(servers.daemon)
        self.compared = 0
        self.passed_over = None
        self._plans, self._started = {}, []

    def close(self):
        for pending in self._started:
            pending.abandon()
        self.stock.close()
        self.daemon.close()

    @contextlib.contextmanager
    def fresh(self):
        with contextlib.closing(Case(self.servers, self.scratch)) as other:
            yield other
            self.compared += other.compared

    def path(self, name):
        for role in ("stock", "daemon"):
            (self.scratch / role).mkdir(exist_ok=True)
        return PerServer(str(self.scratch / "stock" / name), str(self.scratch / "daemon" / name))

    def input(self, dtype):
        name = f"input_{next(self._serials)}"
        return self.op("_Recv", name=name, tensor_type=dtype, **_transfer(name))

    def check(self, op, /, *inputs, **keywords):
        __tracebackhide__ = True
        # An op's own attribute wins over an option of the same name.
        declared = self.attribute_names(op)
        options = {field.name: keywords.pop(field.name) for field in dataclasses.fields(Expectation)
                   if field.name in keywords and field.name not in declared}
        plan = Plan([self.op(op, *inputs, **keywords)], [], announces_start=False)
        values = self._run(plan, {}, Expectation(**options))
        plan.deregister()
        return values

    def run(self, *fetches, targets=(), feeds=None, **options):
        __tracebackhide__ = True
        return self._run(self._plan(fetches, targets, False), feeds, Expectation(**options))

    def start(self, *fetches, targets=(), feeds=None, daemon_only=False):
        if daemon_only:
            self._require_daemon()
        plan = self._plan(fetches, targets, True)
        self._started.append(Pending(self, plan, self._steps(plan, feeds, daemon_only)))
        return self._started[-1]

    def conclude(self, plan, steps, expect):
        """Finishes `steps`, which are stock's and the daemon's, or the daemon's alone."""
        __tracebackhide__ = True
        try:
            *others, ours = [step.finish() for step in steps]
            stock = others[0] if others else None
            if stock and steps[0].refusal and NO_KERNEL.search(stock.message):
                self.passed_over = stock
                if not expect.fails or stock.code != ours.code:
                    return None
            _judge(stock, ours, expect)
            if ours.code != "OK" and not self.servers.daemon.is_stock:
                assert expect.message in ours.message, f"{expect.message!r} is not in {ours}"
        except AssertionError as error:
            raise AssertionError(f"{error}\nin the graph\n{plan.describe()}") from None
        self.compared += 1
        if ours.code != "OK":
            self.servers.ops_refused |= {root.op for root in plan.roots}
            return None
        self.servers.ops_run |= plan.ops()
        return ours.values

    def _plan(self, fetches, targets, announces_start):
        # Graphs stay registered, because a stateful kernel lives as long as one of them has it.
        key = tuple(_flatten(fetches)), tuple(_flatten(targets)), announces_start
        if key not in self._plans:
            self._plans[key] = Plan(*key)
        return self._plans[key]

    def _steps(self, plan, feeds, daemon_only):
        sent = {node_of(source).name: tensors.encode(
                    value, None if isinstance(value, np.ndarray) else node_of(source)[0].dtype)
                for source, value in (feeds or {}).items()}
        sessions = [self.daemon] if daemon_only else [self.stock, self.daemon]
        return [plan.step(session, sent) for session in sessions]

    def _run(self, plan, feeds, expect):
        __tracebackhide__ = True
        if expect.daemon_only and self.servers.daemon.is_stock and (
                expect.fails or expect.may_fail):
            self.compared += 1  # Nothing reads its result, so the test can go on.
            return None
        if expect.daemon_only:
            self._require_daemon()
        return self.conclude(plan, self._steps(plan, feeds, expect.daemon_only), expect)

    def _require_daemon(self):
        if self.servers.daemon.is_stock:
            pytest.skip("the rest is for the daemon alone")


class Pending:
    """A run that goes on in the background."""

    def __init__(self, case, plan, steps):
        self.case, self.plan, self.steps = case, plan, steps
        self.running = [step for step in steps if not step.refusal]
        for step in self.running:
            step.start()
        for step in self.running:
            step.wait_for("started", RECEIVER)

    def assert_blocked(self, seconds=0.05):
        """No event tells that an op has parked, so this gives it a moment in which to end."""
        __tracebackhide__ = True
        with contextlib.suppress(grpc.FutureTimeoutError):
            if self.running:
                self.running[-1].call.exception(seconds)
        for step in self.steps:
            if step.refusal or step.call.done():
                raise AssertionError(f"the {step.server.role} server does not wait, but gives "
                                     f"{step.finish()}\nin the graph\n{self.plan.describe()}")

    def finish(self, **options):
        __tracebackhide__ = True
        self.running = []
        return self.case.conclude(self.plan, self.steps, Expectation(**options))

    def cancel(self):
        __tracebackhide__ = True
        self.assert_blocked(0)
        running, self.running = self.running, []
        for step in running:
            step.call.cancel()
        for step in running:
            step.wait_for("never sent", RECEIVER)
            step.clean_up()
        self.case.compared += 1

    def abandon(self):
        for step in self.running:
            step.call.cancel()
            if step.session.process.poll() is None:
                step.clean_up()
