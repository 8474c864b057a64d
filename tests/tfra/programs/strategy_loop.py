"""ParameterServerStrategy with a training loop of its own: layers keyed by ids and by words,
updates by deltas, and a restriction."""

import numpy as np
import tensorflow as tf
from tensorflow_recommenders_addons import dynamic_embedding as de

from common import devices, in_order
from strategy import connect

JOBS = {"ps": 2, "worker": 1}
UNDER_TEST = ("ps",)
RTOL, ATOL = 1e-4, 1e-5


def run(cluster):
    strategy, coordinator = connect(cluster)
    common = dict(initializer=tf.keras.initializers.Constant(0.1), devices=devices("ps", 2))
    with strategy.scope():
        users = de.keras.layers.Embedding(8, name="users", bp_v2=True, **common)
        words = de.keras.layers.Embedding(8, tf.string, name="words", **common)
        items = de.keras.layers.FieldWiseEmbedding(8, 2, lambda ids: ids % 2, name="items",
                                                   restrict_policy=de.FrequencyRestrictPolicy,
                                                   **common)
        optimizer = de.DynamicEmbeddingOptimizer(tf.keras.optimizers.legacy.Adam(0.05))
    layers = users, words, items

    def learn(ids):
        with tf.GradientTape() as tape:
            rows = users(ids) * words(tf.as_string(ids % 17))
            guess = tf.reduce_sum(rows, [1, 2]) + tf.reduce_sum(items(ids), [1, 2])
            loss = tf.reduce_mean(tf.square(guess - tf.cast(ids[:, 0] % 3, tf.float32)))
        weights = [weight for layer in layers for weight in layer.trainable_variables]
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
        return loss

    step = tf.function(lambda ids: strategy.run(learn, (ids,)))
    batches = np.random.default_rng(0).integers(60, size=(12, 32, 3)) * (10**13 + 1)
    results = {"losses": [coordinator.schedule(step, (tf.constant(batch),)).fetch()
                          for batch in batches]}
    for layer in layers:
        results |= in_order(layer.name, *layer.params.export())
    items.params.restrict(10)
    return {**results, "restricted": items.params.size()}
