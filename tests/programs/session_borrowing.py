"""A convolution, an FFT and a resize, none of which the daemon has, placed on it."""

import numpy as np
import tensorflow.compat.v1 as tf

JOBS = {"ps": 2, "worker": 1}
UNDER_TEST = ("ps",)


def run(cluster):
    tf.disable_v2_behavior()
    cluster.start("ps")
    server = tf.train.Server(cluster.spec, job_name="worker", task_index=0)
    rng = np.random.default_rng(0)
    with tf.device("/job:ps/task:0"):
        image = tf.placeholder(tf.float32, [1, 8, 8, 2])
        kernel = tf.Variable(rng.random((3, 3, 2, 2), np.float32))
        resized = tf.image.resize(tf.nn.conv2d(image, kernel, 1, "SAME"), [4, 4])
        spectrum = tf.signal.rfft(resized[0, :, :, 0])
        train = tf.train.GradientDescentOptimizer(0.01).minimize(tf.reduce_mean(resized**2))
    with tf.Session(server.target) as session:
        session.run(kernel.initializer)
        feed = {image: rng.random((1, 8, 8, 2))}
        for _ in range(3):
            session.run(train, feed)
        return session.run({"kernel": kernel, "spectrum": spectrum}, feed)
