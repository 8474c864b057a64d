"""Keras models under ParameterServerStrategy: one copy on stock, one on the daemon."""

import functools
import multiprocessing
import tempfile
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

import dlrm
from cluster import Cluster, daemon_under_test
from cost import Figure, take_turns

BATCH = 32

Model = Callable[[], Callable[[], None]]  # It makes the variables, and returns a replica's step.


def _dense_with_adam(widths: list[int]) -> Callable[[], None]:
    model = keras.Sequential([keras.Input(widths[:1]),
                              *(keras.layers.Dense(width, "tanh") for width in widths[1:])])
    optimizer = keras.optimizers.Adam(1e-4)
    optimizer.build(model.trainable_variables)

    def step() -> None:
        features = tf.random.normal([BATCH, widths[0]])
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(features) - features[:, :1]))
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)

    return step


MODELS: dict[str, Model] = {
    "keras_adam_small": functools.partial(_dense_with_adam, [64, 128, 64, 1]),
    "keras_adam_6mib": functools.partial(_dense_with_adam, [512, 1024, 1024, 1]),
    "dlrm": dlrm.build,
}


def _step(coordinator: tf.distribute.coordinator.ClusterCoordinator, task: int,
          model: Model) -> Callable[[], object]:
    strategy = coordinator.strategy
    with tf.device(f"/job:ps/task:{task}"):
        anchor = tf.Variable(0)

    def on_the_task(create: Callable[..., tf.Variable], **options: Any) -> tf.Variable:
        variable = create(**{**options, "colocate_with": anchor})
        assert variable.device == anchor.device
        return variable

    with strategy.scope(), tf.variable_creator_scope(on_the_task):
        replica_step = model()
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
