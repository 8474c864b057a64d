"""A Keras model's life: initialisers on the servers, training, a checkpoint, and a SavedModel."""

import keras
import numpy as np
import tensorflow as tf

from strategy import connect

JOBS = {"ps": 2, "worker": 1}
UNDER_TEST = ("ps",)
RTOL, ATOL = 1e-4, 1e-5
IDS = np.random.default_rng(0).integers(20, size=(16, 5), dtype=np.int32)
TARGETS = IDS.mean(axis=1, keepdims=True) / 10


def build():
    layers, initializers = keras.layers, keras.initializers
    model = keras.Sequential([
        keras.Input([5], dtype="int32"),
        layers.Embedding(20, 4, embeddings_initializer=initializers.TruncatedNormal(seed=1)),
        layers.Conv1D(4, 2, kernel_initializer=initializers.HeNormal(seed=2)),
        layers.GRU(3, unroll=True, kernel_initializer=initializers.LecunUniform(seed=3),
                   recurrent_initializer=initializers.Orthogonal(seed=4)),
        layers.Dense(3, kernel_initializer="identity", dtype="float64"),
        layers.Dense(1, kernel_initializer=initializers.RandomNormal(seed=5), dtype="float64",
                     kernel_constraint=keras.constraints.MaxNorm(0.5))])
    optimizer = keras.optimizers.RMSprop(0.02)
    optimizer.build(model.trainable_variables)
    return model, optimizer


def run(cluster):
    strategy, coordinator = connect(cluster)
    with strategy.scope():
        model, optimizer = build()
    with tf.device("/job:ps/task:0"):
        generator = tf.random.Generator.from_seed(9)
    results = {f"initial{index}": weight for index, weight in enumerate(model.get_weights())}

    def replica_step():
        with tf.GradientTape() as tape:
            noise = generator.normal(TARGETS.shape, stddev=0.01, dtype=tf.float64)
            loss = tf.reduce_mean(tf.square(model(IDS) - TARGETS + noise))
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    step = tf.function(lambda: strategy.run(replica_step))

    def train():
        return coordinator.fetch([coordinator.schedule(step) for _ in range(3)])

    first = train()
    checkpoint = tf.train.Checkpoint(model=model, optimizer=optimizer, generator=generator)
    prefix = checkpoint.save(cluster.scratch / "checkpoint")
    second = train()
    checkpoint.restore(prefix).assert_consumed()
    np.testing.assert_allclose(train(), second, rtol=1e-6)
    assert second[-1] < first[0]

    serve = tf.function(model, input_signature=[tf.TensorSpec([None, 5], tf.int32)])
    exported = tf.Module()
    exported.weights, exported.serve = [weight.value for weight in model.variables], serve
    tf.saved_model.save(exported, cluster.scratch / "export")
    with tf.device("/job:chief"):
        loaded = tf.saved_model.load(cluster.scratch / "export")
        served = loaded.serve(IDS).numpy()
    np.testing.assert_allclose(served, model(IDS), rtol=1e-6)
    return {**results, "losses": first + second, "served": served}
