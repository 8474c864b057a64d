"""Work of a chosen size for one daemon, to see how its time and memory grow."""

import schema
import wire

WIDTH = 64
PATIENCE = 300
FLOAT, INT64, STRING = (dict(type=name) for name in ("DT_FLOAT", "DT_INT64", "DT_STRING"))


class Graph:
    """Builds nodes directly, since TensorFlow would take minutes for this many."""

    def __init__(self, worker):
        self.worker = worker
        self.graph_def = schema.message("tensorflow.GraphDef")(versions=dict(producer=2000))

    def add(self, op, *inputs, **attrs):
        name = f"n{len(self.graph_def.node)}"
        self.graph_def.node.add(name=name, op=op, input=inputs, attr=attrs,
                                device=self.worker.device)
        return name

    def constant(self, dtype, shape, **values):
        dims = dict(dim=[dict(size=size) for size in shape])
        return self.add("Const", dtype=dtype,
                        value=dict(tensor=dict(dtype=dtype["type"], tensor_shape=dims, **values)))

    def number(self):
        return self.constant(FLOAT, [], float_val=[1])

    def filled(self, *shape):
        dims = self.constant(INT64, [len(shape)], int64_val=shape)
        return self.add("Fill", dims, self.number(), T=FLOAT, index_type=INT64)

    def variable(self, name):
        return self.add("VarHandleOp", shared_name=dict(s=name.encode()), dtype=FLOAT,
                        shape=dict(shape=dict(unknown_rank=True)))

    def assign(self, name, value):
        return self.add("AssignVariableOp", self.variable(name), value, dtype=FLOAT)

    def read(self, name, *controls):
        return self.add("ReadVariableOp", self.variable(name), *controls, dtype=FLOAT)

    def _edge(self, name):
        return dict(tensor_name=dict(s=name.encode()), recv_device=dict(s=wire.RECEIVER.encode()),
                    send_device=dict(s=self.worker.device.encode()),
                    send_device_incarnation=dict(i=wire.signed(self.worker.incarnation)))

    def send(self, value, name):
        return self.add("_Send", value, T=FLOAT, **self._edge(name))

    def receive(self, name):
        return self.add("_Recv", tensor_type=FLOAT, **self._edge(name))

    def checkpoint(self, op, prefix, names, *tensors):
        def strings(shape, texts):
            return self.constant(STRING, shape, string_val=[text.encode() for text in texts])

        return self.add(op, strings([], [prefix]), strings([len(names)], names),
                        strings([len(names)], [""] * len(names)), *tensors,
                        dtypes=dict(list=dict(type=["DT_FLOAT"] * len(names))))

    def save(self, prefix, names):
        self.checkpoint("SaveV2", prefix, names, *map(self.read, names))

    def restore(self, prefix, names):
        restored = self.checkpoint("RestoreV2", prefix, names)
        for output, name in enumerate(names):
            self.assign(name, f"{restored}:{output}")

    def train_rows(self, rows, batch):
        """Looks `batch` rows up and updates them, as Adagrad does."""
        ids = self.add("RandomUniformInt", self.constant(INT64, [1], int64_val=[batch]),
                       *(self.constant(INT64, [], int64_val=[end]) for end in (0, rows)),
                       T=INT64, Tout=INT64)
        table, sums = self.variable("table"), self.variable("sums")
        gathered = self.add("ResourceGather", table, ids, dtype=FLOAT, Tindices=INT64)
        unique = self.add("Unique", ids, T=INT64, out_idx=INT64)
        gradient = self.add("UnsortedSegmentSum", gathered, f"{unique}:1",
                            self.add("Size", unique, T=INT64), T=FLOAT, Tindices=INT64)
        self.add("ResourceSparseApplyAdagrad", table, sums, self.number(), gradient, unique,
                 T=FLOAT, Tindices=INT64)

    def run(self, times=1, step=None, **fields):
        """Runs the nodes added so far, and forgets them. A given step is not cleaned up."""
        worker = self.worker
        handle = worker.start("RegisterGraph", PATIENCE, graph_def=self.graph_def).result()
        for _ in range(times):
            step_id = step or next(worker.steps)
            worker.start("RunGraph", PATIENCE, graph_handle=handle.graph_handle,
                         step_id=step_id, **fields).result()
            if not step:
                worker.start("CleanupGraph", step_id=step_id).result()
        worker.start("DeregisterGraph", graph_handle=handle.graph_handle).result()
        del self.graph_def.node[:]


def nodes(task, count):
    """A chain, each of whose links also feeds one sum and holds up one last node."""
    graph = Graph(task.worker)
    chain = [graph.number()]
    while len(chain) < count:
        chain.append(graph.add("Neg", chain[-1], T=FLOAT))
    graph.add("AddN", *chain, T=FLOAT, N=dict(i=count))
    graph.add("NoOp", *(f"^{link}" for link in chain))
    graph.run(times=5)


def saved_variables(task, count):
    """Made, saved and restored."""
    graph, prefix = Graph(task.worker), str(task.cluster.scratch / "saved")
    names = [f"layer{index}/kernel" for index in range(count)]
    for name in names:
        graph.assign(name, graph.filled(WIDTH))
    graph.run()
    graph.save(prefix, names)
    graph.run()
    graph.restore(prefix, names)
    graph.run()


def variables(task, count):
    """The same, and listed."""
    saved_variables(task, count)
    assert len(task.ask("variables")["variables"]) == count


def rows(task, count):
    """A table and its optimizer's, trained on batches that grow with them, and saved."""
    graph = Graph(task.worker)
    for name in ("table", "sums"):
        graph.assign(name, graph.filled(count, WIDTH))
    graph.run()
    graph.train_rows(count, count // 100)
    graph.run(times=20)
    graph.save(str(task.cluster.scratch / "saved"), ["table", "sums"])
    graph.run()


def pending_receives(task, count):
    """All wait, without a deadline as TensorFlow's do, before the step that answers them begins."""
    graph, worker = Graph(task.worker), task.worker
    calls = [worker.start("RecvTensor", None, step_id=1, rendezvous_key=worker.key(str(index)))
             for index in range(count)]
    worker.start("GetStatus", PATIENCE).result()
    task.until("stats", lambda stats: stats["receives_waiting"] == count)
    number = graph.number()
    for index in range(count):
        graph.send(number, str(index))
    graph.run(step=1)
    assert {wire.outcome(call) for call in calls} == {"OK"}
