"""Learns users' ratings of items with Keras, with every variable on the parameter servers.

This is ordinary TensorFlow 2: nothing here knows that those servers are tensorworkerd. TF_CONFIG
names the cluster and this task, the chief or a worker; `run`, in this folder, sets it and starts
them all.
"""

import keras
import numpy as np
import tensorflow as tf

USERS, ITEMS, WIDTH = 200, 100, 8
ROUNDS, STEPS_PER_ROUND, BATCH = 6, 30, 512


def ratings() -> tf.data.Dataset:
    random = np.random.default_rng(0)
    table = 3 + random.normal(size=(USERS, 3)) @ random.normal(size=(3, ITEMS)) / 2
    users, items = np.divmod(random.permutation(USERS * ITEMS), ITEMS)
    examples = (users, items), table[users, items].astype(np.float32)
    return tf.data.Dataset.from_tensor_slices(examples).batch(BATCH, True).cache().repeat()


def build_model() -> keras.Model:
    user, item = keras.Input([], dtype="int64"), keras.Input([], dtype="int64")
    tastes = keras.layers.Embedding(USERS, WIDTH)(user)
    traits = keras.layers.Embedding(ITEMS, WIDTH)(item)
    return keras.Model((user, item), keras.layers.Dense(1)(tastes * traits)[:, 0])


def train(strategy: tf.distribute.Strategy) -> None:
    keras.utils.set_random_seed(1)
    with strategy.scope():
        model, optimizer = build_model(), keras.optimizers.Adam(0.05)
        optimizer.build(model.trainable_variables)

    def learn(pairs: tuple[tf.Tensor, tf.Tensor], given: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(pairs) - given))
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    step = tf.function(lambda batches: strategy.run(learn, next(batches)))
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    batches = iter(coordinator.create_per_worker_dataset(ratings))
    for done in range(STEPS_PER_ROUND, (ROUNDS + 1) * STEPS_PER_ROUND, STEPS_PER_ROUND):
        losses = [coordinator.schedule(step, (batches,)) for _ in range(STEPS_PER_ROUND)]
        print(f"step {done:3}  loss {np.mean(coordinator.fetch(losses)):.4f}", flush=True)


def main() -> None:
    tf.get_logger().setLevel("ERROR")
    cluster = tf.distribute.cluster_resolver.TFConfigClusterResolver(rpc_layer="grpc")
    if cluster.task_type == "worker":
        tf.distribute.Server(cluster.cluster_spec(), "worker", cluster.task_id).join()
    else:
        train(tf.distribute.ParameterServerStrategy(cluster))


if __name__ == "__main__":
    main()
