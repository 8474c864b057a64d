"""What the programs that use ParameterServerStrategy start with."""

import tensorflow as tf


def connect(cluster, partitioner=None):
    """Starts the cluster's tasks. Returns a strategy over them, and its coordinator."""
    cluster.start("ps", "worker")
    return over(cluster, partitioner)


def over(cluster, partitioner=None):
    """The same for tasks that are running."""
    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
        tf.train.ClusterSpec(cluster.spec), rpc_layer="grpc")
    strategy = tf.distribute.ParameterServerStrategy(resolver, partitioner)
    return strategy, tf.distribute.coordinator.ClusterCoordinator(strategy)
