"""Graph options that change what a master sends to its tasks."""

import numpy as np
import tensorflow.compat.v1 as tf

JOBS = {"ps": 1, "worker": 1}
UNDER_TEST = ("ps",)
RTOL = ATOL = 0


def is_lowered(target, wanted, executor=""):
    config = unoptimized()
    config.experimental.executor_type = executor
    with tf.Graph().as_default(), tf.Session(target, config=config) as session:
        x = tf.placeholder(tf.float32, [])
        y = tf.cond(x > 0, lambda: x + 1, lambda: x - 1)
        y.op.inputs[0].op._set_attr("_lower_using_switch_merge", tf.AttrValue(b=wanted))
        metadata = tf.RunMetadata()
        assert session.run(y, {x: 1}, tf.RunOptions(output_partition_graphs=True), metadata) == 2
        return any(node.op == "Switch" for part in metadata.partition_graphs for node in part.node)


def unoptimized(**options):
    config = tf.ConfigProto(graph_options=tf.GraphOptions(**options))
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return config


def run(cluster):
    tf.disable_eager_execution()
    cluster.start("ps", "worker")
    target = f"grpc://{cluster.spec['ps'][0]}"
    results = {"lowered": [is_lowered(target, wanted) for wanted in (False, True)]}
    results["single_threaded"] = is_lowered(target, True, "SINGLE_THREADED_EXECUTOR")
    with tf.device("/job:ps"):
        fed = tf.placeholder(tf.float32, [3])
    with tf.device("/job:worker"):
        third = fed / 3
    for option in "enable_bfloat16_sendrecv", "enable_recv_scheduling":
        with tf.Session(target, config=unoptimized(**{option: True})) as session:
            results[option] = session.run(third, {fed: np.float32([1.001, 2.7, -1e9])})
    return results
