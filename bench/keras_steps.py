"""A Keras model with Adam under ParameterServerStrategy: one copy on stock, one on the daemon."""

import multiprocessing
import tempfile
from collections.abc import Callable

import keras
import tensorflow as tf

from cluster import Cluster, daemon_under_test
from cost import Figure, take_turns

BATCH = 32
MODELS = {"keras_adam_small": [64, 128, 64, 1], "keras_adam_6mib": [512, 1024, 1024, 1]}


def _step(coordinator: tf.distribute.coordinator.ClusterCoordinator, task: int,
          widths: list[int]) -> Callable[[], object]:
    strategy = coordinator.strategy
    with tf.device(f"/job:ps/task:{task}"):
        anchor = tf.Variable(0)
    with strategy.scope(), tf.variable_creator_scope(
            lambda create, **options: create(**{**options, "colocate_with": anchor})):
        model = keras.Sequential([keras.Input(widths[:1]),
                                  *(keras.layers.Dense(width, "tanh") for width in widths[1:])])
        optimizer = keras.optimizers.Adam(1e-4)
        optimizer.build(model.trainable_variables)
    assert {v.value.device for v in [*model.variables, *optimizer.variables]} == {anchor.device}

    def replica_step() -> None:
        features = tf.random.normal([BATCH, widths[0]])
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(features) - features[:, :1]))
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)

    train = tf.function(lambda: strategy.run(replica_step))

    def step() -> None:
        coordinator.schedule(train)
        coordinator.join()

    step()
    return step


def _figures(names: list[str], rounds: int) -> list[Figure]:
    with (tempfile.TemporaryDirectory(prefix="tw") as scratch,
          Cluster({"ps": 2, "worker": 1}, [], scratch, daemon_under_test()) as cluster):
        cluster.start("worker")
        cluster.restart("ps", 0)
        cluster.under_test = ["ps"]
        cluster.restart("ps", 1)
        pids = [cluster.processes["ps", task].pid for task in (0, 1)]
        resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
            tf.train.ClusterSpec(cluster.spec), rpc_layer="grpc")
        coordinator = tf.distribute.coordinator.ClusterCoordinator(
            tf.distribute.ParameterServerStrategy(resolver))
        return [figure for name in names for figure in take_turns(
            name, [_step(coordinator, task, MODELS[name]) for task in (0, 1)], pids, rounds)]


def figures(names: list[str], rounds: int) -> list[Figure]:
    """In a process of its own, since the other scenarios turn eager execution off."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:  # Its end kills the process.
        return pool.apply(_figures, (names, rounds))
