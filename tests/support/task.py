"""One daemon, with a bare client and tensorworkerctl: what the `start` fixture gives."""

from pathlib import Path

import tensorflow.compat.v1 as tf

import cluster
import schema
import wire

DAEMON = cluster.daemon_under_test()


class Task(cluster.Daemon):
    def __init__(self, scratch, settings, jobs=None):
        super().__init__(cluster.Cluster(jobs or {"ps": 1}, ["ps"], scratch, DAEMON))
        self.cluster.start("ps", settings=settings)
        self.worker = wire.Worker(self.address)

    def restart(self, settings):
        super().restart(settings)
        self.worker = wire.Worker(self.address)

    def resident(self, field):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) << 10

    def is_sanitized(self):
        maps = Path(f"/proc/{self.process.pid}/maps").read_text()
        return "libasan" in maps or "libtsan" in maps

    def register(self, build, **fields):
        """The handle of the graph that `build` makes."""
        with tf.Graph().as_default() as graph, tf.device(self.worker.device):
            build()
        graph_def = schema.message("tensorflow.GraphDef").FromString(
            graph.as_graph_def().SerializeToString())
        for node in graph_def.node:  # Python cannot make the ops that a master adds.
            node.op = {"Send": "_Send", "Recv": "_Recv"}.get(node.op, node.op)
        registered = self.worker.start("RegisterGraph", seconds=120, graph_def=graph_def, **fields)
        return registered.result().graph_handle

    def run(self, build, **fields):
        """Starts a step of the graph that `build` makes."""
        return self.worker.start("RunGraph", seconds=120, step_id=next(self.worker.steps),
                                 graph_handle=self.register(build, **fields), **fields)

    def send(self, value, name):
        """For `build`: a node that sends `value` under worker.key(name)."""
        return tf.raw_ops.Send(tensor=value, tensor_name=name, send_device=self.worker.device,
                               send_device_incarnation=wire.signed(self.worker.incarnation),
                               recv_device=wire.RECEIVER)

    def receive(self, dtype, name, sender=None, incarnation=None):
        """For `build`: what is fed under worker.key(name), or pulled from another task."""
        incarnation = wire.signed(incarnation or self.worker.incarnation)
        return tf.raw_ops.Recv(tensor_type=dtype, tensor_name=name, recv_device=wire.RECEIVER,
                               send_device=sender or self.worker.device,
                               send_device_incarnation=incarnation)

    def assign(self, values, **fields):
        def build():
            for name, value in values.items():
                value = tf.constant(value)
                handle = tf.raw_ops.VarHandleOp(dtype=value.dtype, shape=value.shape,
                                                shared_name=name)
                tf.raw_ops.AssignVariableOp(resource=handle, value=value)
        self.run(build, **fields).result()

    def block_a_step(self):
        step = self.run(lambda: tf.FIFOQueue(1, [tf.float32]).dequeue(name="starved"))
        self.until("waits", lambda answer: answer["waits"])
        return step
