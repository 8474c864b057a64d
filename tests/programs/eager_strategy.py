"""ParameterServerStrategy: sharded embeddings, a table, Keras layers, optimizers and metrics."""

import keras
import numpy as np
import tensorflow as tf

from strategy import connect

JOBS = {"ps": 2, "worker": 1}
UNDER_TEST = ("ps",)
RTOL, ATOL = 1e-4, 1e-5
WORDS = [f"word{number}" for number in range(40)]


def examples():
    ids = np.random.default_rng(0).integers(len(WORDS), size=(256, 3))
    labels = ((ids % 2).sum(axis=1, keepdims=True) > 1).astype(np.float32)
    return tf.data.Dataset.from_tensor_slices((np.array(WORDS)[ids], labels)).repeat().batch(64)


def run(cluster):
    strategy, coordinator = connect(cluster, tf.distribute.experimental.partitioners
                                    .MinSizePartitioner(min_shard_bytes=600, max_shards=2))
    keras.utils.set_random_seed(1)

    with strategy.scope():
        embedding = tf.Variable(
            lambda: tf.random.stateless_normal([len(WORDS) + 1, 8], [1, 2], stddev=0.1),
            name="embedding")
        model = keras.Sequential([keras.Input([8]), keras.layers.Dense(16, "relu"),
                                  keras.layers.Dense(1)])
        adam, adagrad = keras.optimizers.Adam(0.02), keras.optimizers.Adagrad(0.5)
        adam.build(model.trainable_variables)
        adagrad.build(embedding.variables)
        accuracy, mean_loss = keras.metrics.BinaryAccuracy(threshold=0.0), keras.metrics.Mean()
    with tf.device("/job:ps/task:1"):
        table = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(WORDS, tf.range(len(WORDS), dtype=tf.int64)),
            len(WORDS))
    assert len({shard.device for shard in embedding.variables}) == 2

    def replica_step(words, labels):
        with tf.GradientTape(persistent=True) as tape:
            rows = tf.nn.embedding_lookup(embedding, table.lookup(words))
            logits = model(tf.reduce_sum(rows, axis=1))
            loss = tf.nn.compute_average_loss(
                tf.nn.sigmoid_cross_entropy_with_logits(labels, logits))
        for optimizer, variables in ((adam, model.trainable_variables),
                                     (adagrad, embedding.variables)):
            optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables))
        accuracy.update_state(labels, logits)
        mean_loss.update_state(loss)
        return loss

    @tf.function
    def step(iterator):
        return strategy.reduce("SUM", strategy.run(replica_step, next(iterator)), axis=None)

    iterator = iter(coordinator.create_per_worker_dataset(examples))
    losses, epochs = [], []
    for _ in range(3):
        accuracy.reset_state()
        mean_loss.reset_state()
        losses += [coordinator.schedule(step, (iterator,)) for _ in range(12)]
        coordinator.join()
        epochs.append([accuracy.result().numpy(), mean_loss.result().numpy()])
    assert epochs[-1][0] > 0.9 and epochs[-1][1] < epochs[0][1] / 2, epochs
    state = [*embedding.variables, *model.variables, *adam.variables, *adagrad.variables]
    return {"losses": coordinator.fetch(losses), "epochs": epochs,
            **{f"state{i}": v.numpy() for i, v in enumerate(state)}}
