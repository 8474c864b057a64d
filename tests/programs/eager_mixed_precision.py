"""Mixed precision with loss scaling, normalisation statistics, generators and metrics."""

import keras
import numpy as np
import tensorflow as tf

from strategy import connect

JOBS = {"ps": 2, "worker": 1}
UNDER_TEST = ("ps",)
RTOL, ATOL = 5e-3, 5e-4  # The activations have 11 bits, and amplify the last bit of a weight.
FEATURES = np.random.default_rng(0).normal(3, 2, size=(64, 6)).astype(np.float32)
LABELS = (FEATURES[:, :1] > FEATURES[:, 1:2]).astype(np.float32)


def draws(generator):
    """These run on the parameter server, next to the generator's state."""
    with tf.device(generator.state.device):
        child, = generator.split(1)
        generator.skip(7)
        return {"normal": generator.normal([5]), "truncated": child.truncated_normal([5]),
                "integers": generator.uniform([5], 0, 1000, tf.int64),
                "half": generator.uniform([5], dtype=tf.float16), "seeds": generator.make_seeds(2)}


def run(cluster):
    strategy, coordinator = connect(cluster)
    keras.utils.set_random_seed(1)
    keras.mixed_precision.set_global_policy("mixed_float16")
    layers = keras.layers
    with strategy.scope():
        scaling = layers.Normalization()
        scaling.adapt(FEATURES)
        model = keras.Sequential([keras.Input([6]), layers.Dense(8), layers.BatchNormalization(),
                                  layers.PReLU(), layers.Dropout(0.1), layers.LayerNormalization(),
                                  layers.Dense(1, "sigmoid", dtype="float32")])
        # The first steps overflow, and are skipped while the scale comes down.
        optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.3), 2.0**21, 3)
        optimizer.build(model.trainable_variables)
        metrics = [keras.metrics.AUC(20), keras.metrics.Precision(), keras.metrics.R2Score()]
        metrics[2].update_state(LABELS, LABELS)
    with tf.device("/job:ps/task:1"):
        generator = tf.random.Generator.from_seed(5)
        coarse = tf.Variable(tf.ones([3], tf.bfloat16))

    def replica_step():
        with tf.GradientTape() as tape:
            noisy = FEATURES + generator.normal(FEATURES.shape, stddev=0.1)
            predicted = model(scaling(noisy), training=True)
            loss = tf.reduce_mean(keras.losses.binary_crossentropy(LABELS, predicted))
            scaled = optimizer.scale_loss(loss)
        optimizer.apply(tape.gradient(scaled, model.trainable_variables), model.trainable_variables)
        for metric in metrics:
            metric.update_state(LABELS, predicted)
        coarse.assign_add(0.5 * coarse)
        return loss

    step = tf.function(lambda: strategy.run(replica_step))
    losses = coordinator.fetch([coordinator.schedule(step) for _ in range(12)])
    assert losses[-1] < 0.8 * losses[0] and optimizer.dynamic_scale.numpy() < 2**21, losses

    state = [*model.variables, *scaling.variables, *optimizer.variables]
    return {"losses": losses, "metrics": [metric.result().numpy() for metric in metrics],
            "coarse": tf.cast(coarse, tf.float32).numpy(),
            **{f"state{index}": variable.numpy() for index, variable in enumerate(state)},
            **{name: value.numpy() for name, value in draws(generator).items()},
            "generator": generator.state.numpy()}
