"""tf.debugging.enable_check_numerics() under ParameterServerStrategy."""

import tensorflow as tf

JOBS = {"ps": 1, "worker": 1}
UNDER_TEST = ("ps",)


def run(cluster):
    cluster.start("ps", "worker")
    st = tf.distribute.ParameterServerStrategy(
        tf.distribute.cluster_resolver.SimpleClusterResolver(
            tf.train.ClusterSpec(cluster.spec), rpc_layer="grpc"
        )
    )
    co = tf.distribute.coordinator.ClusterCoordinator(st)
    tf.debugging.enable_check_numerics()
    with st.scope():
        e = tf.Variable(tf.ones([8, 2]))

    @tf.function
    def step():
        return tf.reduce_sum(tf.nn.embedding_lookup(e, [1, 2]))

    return {"y": co.schedule(step).fetch()}
