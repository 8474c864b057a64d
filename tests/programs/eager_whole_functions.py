"""Functions that a task must place and cut up itself, with parts on stock tasks and the client."""

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context, executor

JOBS = {"ps": 2, "worker": 1}
UNDER_TEST = ("ps",)
PS0, PS1, STOCK, CLIENT = "/job:ps/task:0", "/job:ps/task:1", "/job:worker", "/job:localhost"


def on(device, function, *args):
    with tf.device(device):
        return function(*args)


def run(cluster):
    cluster.start("ps", "worker")
    tf.config.experimental_connect_to_cluster(tf.train.ClusterSpec(cluster.spec))
    variables = here, there, stock, client = [
        on(device, tf.Variable, [1.0 + index, 2.0])
        for index, device in enumerate([PS0, PS1, STOCK, CLIENT])]
    results = {"start": [variable.numpy() for variable in variables]}

    @tf.function
    def pour(source, target):
        return target.assign_add(0.5 * source)

    @tf.function
    def circulate(turns):
        for turn in tf.range(turns):
            if turn % 2 == 0:
                pour(here, there)
            else:
                pour(there, stock)
        return pour(stock, client), on(STOCK, tf.square, here), on(PS1, tf.negative, there)

    @tf.function(jit_compile=False, experimental_attributes={"_noinline": True})
    def double(x):
        return 2 * x

    @tf.function
    def look_up(index):
        with tf.device(PS1):
            squares = tf.map_fn(tf.square, double(here))
        return squares, here.assign_add(tf.gather(stock, [index, 0]))

    for turns in 0, 3, 4:
        outputs = on(PS0, circulate, tf.constant(turns))
        results[f"circulate{turns}"] = [output.numpy() for output in outputs]
    results["elsewhere"] = on(PS1, pour, here, stock).numpy()
    try:  # A failure on a stream can take the client's next op with it.
        with context.executor_scope(executor.new_executor(False, enable_streaming_enqueue=False)):
            on(PS0, look_up, tf.constant(5))
    except tf.errors.OpError:
        results["after_failure"] = here.numpy()
    results["look_up"] = on(PS0, look_up, tf.constant(1))[1].numpy()
    assert "after_failure" in results and np.all(results["look_up"] > results["after_failure"])
    return {**results, "end": [variable.numpy() for variable in variables]}
