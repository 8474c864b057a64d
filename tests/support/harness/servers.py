"""The two servers of a test run, and the WorkerService calls that the harness makes on them."""

import concurrent.futures
import dataclasses
import functools
import itertools
import subprocess

import grpc

import schema
from cluster import Cluster
from wire import UNLIMITED

from . import tensors

DEVICE = "/job:ps/replica:0/task:0/device:CPU:0"
SECONDS = 60
CODE_NAMES = {code.value[0]: code.name for code in grpc.StatusCode}
_ids = itertools.count(1)


@dataclasses.dataclass
class Outcome:
    code: str = "OK"
    message: str = ""
    values: list = dataclasses.field(default_factory=list)

    def __str__(self):
        return f"{self.code}: {self.message[:600]}" if self.message else self.code


class Server:
    """One task, stock or daemon. Both are /job:ps/task:0 of a cluster of their own."""

    def __init__(self, role, scratch, daemon):
        self.role = role
        self.cluster = Cluster({"ps": 1}, ["ps"], scratch, daemon)
        # Both may use `scratch`, so their logs need different names.
        self.cluster.log_path = lambda *_: scratch / f"{role}.log"
        self.address = self.cluster.spec["ps"][0]
        self.is_stock = daemon is None
        self.channel = None

    @property
    def process(self):
        return self.cluster.processes.get(("ps", 0))

    def ensure_running(self):
        if self.process and self.process.poll() is None:
            return
        self.cluster.restart("ps", 0)
        if self.channel:
            self.channel.close()
        self.channel = grpc.insecure_channel(self.address, UNLIMITED)
        self._stub = functools.cache(self._make_stub)
        self.incarnation = self.call("GetStatus").device_attributes[0].incarnation

    def call(self, method, **fields):
        request, stub = self._stub(method)
        try:
            return stub(request(**fields), timeout=SECONDS)
        except grpc.RpcError as error:
            self.check_health(error)
            raise

    def start(self, method, **fields):
        request, stub = self._stub(method)
        return stub.future(request(**fields), timeout=SECONDS)

    def check_health(self, error):
        """Fails the test if `error` means that the server died or hangs."""
        __tracebackhide__ = True
        if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED and (
                error.details() == "Deadline Exceeded"):
            raise AssertionError(f"the {self.role} server gave no answer in {SECONDS} s") from None
        if error.code() == grpc.StatusCode.UNAVAILABLE:
            try:
                status = self.process.wait(10)
            except subprocess.TimeoutExpired:
                return
            raise AssertionError(f"the {self.role} server died with exit status {status}\n"
                                 + self.cluster.log_tail("ps", 0)) from None

    def _make_stub(self, method):
        path = f"/tensorflow.WorkerService/{method}"
        request, response, _ = schema.method(path)
        return request, self.channel.unary_unary(path, request.SerializeToString,
                                                 response.FromString)


class Servers:
    """The pair, and the ops of the runs that succeeded or failed as they should on the daemon."""

    def __init__(self, scratch, daemon):
        self.scratch = scratch
        self.stock, self.daemon = Server("stock", scratch, None), Server("daemon", scratch, daemon)
        self.ops_run, self.ops_refused = set(), set()

    def ensure_running(self):
        with concurrent.futures.ThreadPoolExecutor() as pool:
            list(pool.map(Server.ensure_running, (self.stock, self.daemon)))

    def close(self):
        with self.stock.cluster, self.daemon.cluster:
            self.daemon.cluster.stop_daemons()


class Session:
    """An isolated worker session."""

    def __init__(self, server):
        self.server, self.process = server, server.process
        self.handle = f"case-{next(_ids)}"
        self.address = dict(session_handle=self.handle, create_worker_session_called=True)
        job = dict(name="ps", tasks={0: server.address})
        server.call("CreateWorkerSession", session_handle=self.handle, isolate_session_state=True,
                    server_def=dict(cluster=dict(job=[job]), job_name="ps", protocol="grpc"))

    def close(self):
        if self.process.poll() is None:
            self.server.call("DeleteWorkerSession", session_handle=self.handle)

    def key(self, name, receiver=DEVICE):
        return f"{DEVICE};{self.server.incarnation:016x};{receiver};{name};0:0"

    def register(self, graph):
        """The graph's handle, or the Outcome of a refusal."""
        unoptimized = dict(optimizer_options=dict(opt_level="L0"))
        # Without a key, stock gives the graph no collectives.
        key = int(any(node.op.startswith("Collective") for node in graph.node))
        try:
            return self.server.call("RegisterGraph", graph_def=graph, graph_options=unoptimized,
                                    collective_graph_key=key, **self.address).graph_handle
        except grpc.RpcError as error:
            return Outcome(error.code().name, error.details())

    def deregister(self, handle):
        if isinstance(handle, str):
            self.server.call("DeregisterGraph", graph_handle=handle, **self.address)


class Step:
    """One RunGraph call. `handle` is what Session.register returned."""

    def __init__(self, session, handle, fetch_names, feeds):
        self.session, self.server, self.id = session, session.server, next(_ids)
        self.refusal = handle if isinstance(handle, Outcome) else None
        self.keys = [session.key(name) for name in fetch_names]
        sent = [dict(name=session.key(name), tensor=tensor) for name, tensor in feeds.items()]
        self.request = dict(graph_handle=handle, step_id=self.id, recv_key=self.keys, send=sent,
                            store_errors_in_response_body=True, **session.address)
        self.call = None

    def start(self):
        if not self.refusal:
            self.call = self.server.start("RunGraph", **self.request)

    def wait_for(self, name, receiver):
        """Returns when the step has sent `name`, or has been aborted."""
        try:
            self.server.call("RecvTensor", step_id=self.id,
                             rendezvous_key=self.session.key(name, receiver))
        except grpc.RpcError:
            pass

    def finish(self):
        if self.refusal:
            return self.refusal
        try:
            outcome = self._outcome(self._response())
        except grpc.RpcError as error:
            outcome = Outcome(error.code().name, error.details())
        self.clean_up()
        return outcome

    def clean_up(self):
        self.server.call("CleanupGraph", step_id=self.id)

    def _response(self):
        if self.call is None:
            return self.server.call("RunGraph", **self.request)
        if error := self.call.exception():
            self.server.check_health(error)
        return self.call.result()

    def _outcome(self, response):
        if response.status_code:
            return Outcome(CODE_NAMES[response.status_code], response.status_error_message)
        received = {named.name: named.tensor for named in response.recv}
        return Outcome(values=[tensors.decode(received[key]) for key in self.keys])
