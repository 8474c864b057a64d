"""Functions that a daemon cuts itself: packed arguments, where results stay, and the timeout."""

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import ops

JOBS = {"ps": 2}
UNDER_TEST = ("ps",)
FIRST, SECOND = (f"/job:ps/replica:0/task:{index}/device:CPU:0" for index in range(2))


def run(cluster):
    cluster.start("ps")
    context.context().operation_timeout_in_ms = 3000
    tf.config.experimental_connect_to_cluster(tf.train.ClusterSpec(cluster.spec), job_name="chief")
    with tf.device(FIRST):
        one = tf.Variable(1.0)
    with tf.device(SECOND):
        two = tf.Variable(2.0)
        queue = tf.queue.FIFOQueue(1, tf.int32)
    assert (one.numpy(), two.numpy()) == (1, 2)
    packed = ops.pack_eager_tensors([one.handle, two.handle])

    @tf.function
    def read_both():
        with tf.device(FIRST):
            first = tf.raw_ops.ReadVariableOp(resource=packed, dtype=tf.float32)
        with tf.device(SECOND):
            second = tf.raw_ops.ReadVariableOp(resource=packed, dtype=tf.float32)
        return first + 10 * second

    @tf.function
    def here_and_there(x):
        with tf.device(SECOND):
            there = two + 1
        return x + two, there

    with tf.device(FIRST):
        results = {"packed": read_both().numpy()}
        outputs = here_and_there(tf.constant([1.0]))
        results["values"] = [output.numpy().item() for output in outputs]
        results["devices"] = [output.backing_device for output in outputs]
        try:
            tf.function(queue.dequeue)().numpy()
        except tf.errors.OpError as error:
            results["timed_out"] = "eadline" in str(error).lower()
    return results
