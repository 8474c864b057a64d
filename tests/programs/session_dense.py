"""Between-graph training of a small network: weights and Adam's slots live on
two parameter servers."""

import numpy as np
import tensorflow.compat.v1 as tf

JOBS = {"ps": 2, "worker": 1}
UNDER_TEST = ("ps", )


def run(cluster):
    tf.disable_v2_behavior()
    cluster.start("ps")
    server = tf.train.Server(cluster.spec, job_name="worker", task_index=0)
    random = np.random.default_rng(0)
    features = random.normal(size=(256, 20)).astype(np.float32)
    labels = (features[:, :3].sum(axis=1) > 0).astype(np.int32)

    tf.set_random_seed(1)
    with tf.device(
            tf.train.replica_device_setter(cluster=cluster.spec,
                                           worker_device="/job:worker/task:0")):
        hidden = tf.nn.relu(features @ tf.get_variable("w1", [20, 32]) +
                            tf.get_variable("b1", [32]))
        logits = hidden @ tf.get_variable("w2", [32, 2], use_resource=True)
        loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
        train = tf.train.AdamOptimizer(0.01).minimize(loss, tf.train.get_or_create_global_step())

    with tf.Session(server.target) as session:
        session.run(tf.global_variables_initializer())
        losses = [session.run([loss, train])[0] for _ in range(50)]
        values = session.run({v.op.name: v for v in tf.global_variables()})
    assert losses[-1] < losses[0] / 2
    return {"losses": losses, **values}
