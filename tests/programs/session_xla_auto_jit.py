"""XLA auto-clustering on the CPU, in the trainer's session config only."""

import tensorflow as tf

JOBS = {"ps": 1, "chief": 1}
UNDER_TEST = ("ps",)
v1 = tf.compat.v1


def run(cluster):
    cluster.start("ps")
    server = tf.distribute.Server(cluster.spec, "chief", 0)
    c = v1.ConfigProto()
    o = c.graph_options.optimizer_options
    o.global_jit_level = o.ON_1
    o.cpu_global_jit = True
    with (
        tf.Graph().as_default(),
        v1.device(
            v1.train.replica_device_setter(cluster=cluster.spec, worker_device="/job:chief/task:0")
        ),
    ):
        w = v1.get_variable("w", [40, 4], initializer=v1.glorot_uniform_initializer(1))
        op = v1.train.AdamOptimizer(0.1).minimize(
            tf.reduce_sum(tf.nn.embedding_lookup(w, [1, 2]) ** 2)
        )
        with v1.Session(server.target, config=c) as s:
            s.run(v1.global_variables_initializer())
            s.run(op)
            return {"w": s.run(w)}
