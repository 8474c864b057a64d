"""Graph mode: a growing table on two servers, Adam, a Saver, and a restore after a restart."""

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow_recommenders_addons import dynamic_embedding as de

from common import devices, in_order

JOBS = {"ps": 2, "worker": 1}
UNDER_TEST = ("ps",)


def run(cluster):
    tf.disable_eager_execution()
    cluster.start("ps", "worker")
    ids, labels = tf.placeholder(tf.int64, [None]), tf.placeholder(tf.float32, [None])
    table = de.get_variable("items", dim=8, devices=devices("ps", 2), initializer=0.1)
    with tf.device(tf.train.replica_device_setter(cluster=cluster.spec,
                                                  worker_device="/job:worker/task:0")):
        rows = de.embedding_lookup_unique(table, ids, name="rows")
        weights = tf.get_variable("weights", initializer=np.linspace(-1, 1, 8, dtype=np.float32))
        loss = tf.reduce_mean(tf.square(tf.reduce_sum(rows * weights, 1) - labels))
        train = de.DynamicEmbeddingOptimizer(tf.train.AdamOptimizer(0.05)).minimize(loss)
    saver, exported, size = tf.train.Saver(sharded=True), table.export(), table.size()
    target, random = "grpc://" + cluster.spec["worker"][0], np.random.default_rng(0)
    known = random.integers(-2**63, 2**63 - 1, 300)

    def steps(session):
        batches = random.choice(known, (20, 64))
        return [session.run([loss, train], {ids: batch, labels: batch % 3})[0] for batch in batches]

    with tf.Session(target) as session:
        session.run(tf.global_variables_initializer())
        before = steps(session)
        saved = saver.save(session, f"{cluster.scratch}/model")
    for job, task in ("ps", 0), ("ps", 1), ("worker", 0):
        cluster.restart(job, task)
    with tf.Session(target) as session:
        saver.restore(session, saved)
        after = steps(session)
        (keys, values), count = session.run([exported, size])
    assert after[-1] < before[0] / 2 and count == len(keys) > 250
    return {"losses": before + after, **in_order("items", keys, values)}
