"""A TensorFlow 2 job goes on after each stop and start with exact counts, and not after a crash.

Its arguments are the daemon and a scratch folder.
"""

import sys

import numpy as np
import pytest
import tensorflow as tf

import strategy
from cluster import Cluster
from outages import keeping, patiently, start_again, stop_and_start

PS = "/job:ps/task:0"


def single_ops(cluster):
    """Also functions that the daemon gets whole, of which one has a part on the worker."""
    with tf.device("/job:worker/task:0"):
        far = tf.Variable(0)
    with tf.device(PS):
        count, rows = tf.Variable(0), tf.Variable(tf.zeros([4096]))
        table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, -1)
        generator = tf.random.Generator.from_seed(1)
        earlier = rows.read_value()

    @tf.function
    def step():
        table.insert(tf.cast(count, tf.int64), tf.cast(far.assign_add(1), tf.int64))
        rows.scatter_add(tf.IndexedSlices([1.0], [7]))
        return count.assign_add(1), tf.random.uniform([], seed=5)

    def draw():
        with tf.device(PS):
            return [tf.raw_ops.RandomUniform(shape=[1], dtype=tf.float32, seed=1).numpy()[0],
                    generator.uniform([]).numpy(), step()[1].numpy()]

    def read():
        with tf.device(PS):
            return tf.raw_ops.ReadVariableOp(resource=count.handle, dtype=tf.int32).numpy()

    drawn = [draw()]
    for _ in range(2):
        stop_and_start(cluster, read)
        patiently(read)
        drawn.append(draw())
    assert count.numpy() == far.numpy() == rows.numpy()[7] == table.size().numpy() == 3
    assert not earlier.numpy().any() and np.unique(drawn).size == 9, drawn


def scheduled_steps(cluster, distribution, coordinator):
    with distribution.scope():
        count, weights = tf.Variable(0), tf.Variable(tf.ones([300]))

    @tf.function
    def step():
        weights.assign(2 * weights)
        return count.assign_add(1)

    def train(steps):
        for _ in range(steps):
            coordinator.schedule(step)
        coordinator.join()

    train(5)
    for _ in range(2):
        stop_and_start(cluster, lambda: train(1))
        patiently(count.numpy)
        patiently(lambda: train(1))
        train(4)
    assert count.numpy() == 15 and (weights.numpy() == 2.0 ** 15).all()

    start_again(cluster)
    with pytest.raises((tf.errors.AbortedError, tf.errors.InvalidArgumentError)):
        patiently(count.numpy)
    with pytest.raises(tf.errors.OpError):
        train(1)


if __name__ == "__main__":
    with Cluster({"ps": 1, "worker": 1}, ["ps"], sys.argv[2], sys.argv[1]) as running:
        running.start("ps", settings=keeping(running.scratch / "last"))
        running.start("worker")
        if sys.argv[3] == "strategy":
            scheduled_steps(running, *strategy.over(running))
        else:
            tf.config.experimental_connect_to_cluster(tf.train.ClusterSpec(running.spec))
            single_ops(running)
