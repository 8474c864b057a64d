"""The initialiser of a moving average over a reference variable races with its Assign."""

import tensorflow as tf

JOBS = {"ps": 1, "chief": 1}
UNDER_TEST = ("ps",)
TRIALS = 60
v1 = tf.compat.v1


def run(cluster):
    cluster.start("ps")
    server, failures = tf.distribute.Server(cluster.spec, "chief", 0), 0
    with tf.Graph().as_default():
        with v1.device(
            v1.train.replica_device_setter(cluster=cluster.spec, worker_device="/job:chief/task:0")
        ):
            tf.train.ExponentialMovingAverage(0.9).apply(
                [v1.get_variable("w", [40, 4], use_resource=False)]
            )
        initialize = v1.global_variables_initializer()
        for _ in range(TRIALS):
            v1.Session.reset(server.target)
            with v1.Session(server.target) as session:
                try:
                    session.run(initialize)
                except tf.errors.FailedPreconditionError:
                    failures += 1
    print(failures, "of", TRIALS, "failed", flush=True)
    return {"seldom_fails": failures <= TRIALS // 5}
