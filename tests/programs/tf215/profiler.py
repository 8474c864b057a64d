"""TensorFlow's own client captures a profile of a busy task."""

import glob
import threading

import tensorflow as tf

JOBS = {"ps": 1}
UNDER_TEST = ("ps",)


def run(cluster):
    cluster.start("ps")
    d = str(cluster.scratch / "prof")
    v1 = tf.compat.v1
    with tf.Graph().as_default():
        v = v1.get_variable("v", [100])
        op = v.assign_add(tf.ones([100]))
        s = v1.Session("grpc://" + cluster.spec["ps"][0])
        s.run(v.initializer)

    def train():
        while not stop.wait(0.005):
            s.run(op)

    stop = threading.Event()
    t = threading.Thread(target=train)
    t.start()
    try:
        tf.profiler.experimental.client.trace(
            "grpc://" + cluster.spec["ps"][0], d, 2000, num_tracing_attempts=1
        )
    finally:
        stop.set()
        t.join()
        s.close()
    return {"captured": len(glob.glob(d + "/plugins/profile/*/*.xplane.pb"))}
