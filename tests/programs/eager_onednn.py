"""A client with oneDNN on renames the MatMul of a function to _MklMatMul."""

import os

os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"
import numpy as np  # noqa: E402
import tensorflow as tf  # noqa: E402

JOBS = {"ps": 1}
UNDER_TEST = ("ps",)
RTOL = 1e-4


def run(cluster):
    cluster.start("ps")
    tf.config.experimental_connect_to_cluster(tf.train.ClusterSpec(cluster.spec), job_name="chief")
    with tf.device("/job:ps/task:0"):
        c = tf.Variable(np.random.default_rng(0).random((3000, 64)).astype("f"))

    @tf.function
    def score(q):
        with tf.device("/job:ps/task:0"):
            return tf.matmul(q, c, transpose_b=True)

    with tf.device("/job:chief/task:0"):
        return {"scores": score(tf.ones([32, 64])).numpy()}
