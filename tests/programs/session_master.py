"""A client with no server of its own trains a small network, with a remote task as master and
worker."""

import numpy as np
import tensorflow.compat.v1 as tf

JOBS = {"ps": 1, "worker": 1}
UNDER_TEST = ("ps", "worker")
RTOL, ATOL = 1e-4, 1e-5


def run(cluster):
    tf.disable_v2_behavior()
    cluster.start("ps", "worker")
    random = np.random.default_rng(0)
    data = random.normal(size=(512, 10)).astype(np.float32)
    classes = data[:, :3].argmax(axis=1)

    tf.set_random_seed(6)
    with tf.device(tf.train.replica_device_setter(cluster=cluster.spec,
                                                  worker_device="/job:worker/task:0")):
        features, labels = tf.placeholder(tf.float32, [None, 10]), tf.placeholder(tf.int64, [None])
        hidden = tf.nn.relu(
            tf.nn.bias_add(features @ tf.get_variable("w1", [10, 24]), tf.get_variable("b1", [24])))
        logits = hidden @ tf.get_variable("w2", [24, 3], use_resource=True)
        loss = tf.reduce_mean(
            tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits))
        train = tf.train.MomentumOptimizer(0.1, 0.9).minimize(
            loss, tf.train.get_or_create_global_step())

    with tf.Session(f"grpc://{cluster.spec['worker'][0]}") as session:
        devices = sorted(
            device.name for device in session.list_devices() if device.device_type == "CPU")
        session.run(tf.global_variables_initializer())
        losses = [session.run([loss, train], {features: data[rows], labels: classes[rows]})[0]
                  for rows in random.integers(len(data), size=(40, 64))]
        # These are added to a graph that the master already has.
        correct = tf.reduce_mean(tf.cast(tf.equal(tf.argmax(logits, 1), labels), tf.float32))
        accuracy, probabilities = session.run([correct, tf.nn.softmax(logits)],
                                              {features: data, labels: classes})
        try:
            session.run(loss, {features: data, labels: classes + 3})
        except tf.errors.OpError as error:
            bad_label = type(error).__name__

    with tf.Session(f"grpc://{cluster.spec['ps'][0]}") as session:
        values = session.run({v.op.name: v for v in tf.global_variables()})
    assert accuracy > 0.9 and values["global_step"] == 40
    return {"devices": devices, "losses": losses, "probabilities": probabilities,
            "bad_label": bad_label, **values}
