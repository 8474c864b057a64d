"""Every Keras optimizer under ParameterServerStrategy, on dense and on sparse gradients."""

import keras
import numpy as np
import tensorflow as tf

from strategy import connect

JOBS = {"ps": 2, "worker": 1}
UNDER_TEST = ("ps",)
RTOL, ATOL = 1e-4, 1e-5
START = np.random.default_rng(0).normal(size=(6, 12001))  # Wide enough to be applied in pieces.


def optimizers():
    """Each with the dtype of its variable."""
    of, schedules = keras.optimizers, keras.optimizers.schedules
    return [
        (of.SGD(schedules.CosineDecay(0.1, 5), momentum=0.9, nesterov=True), "float64"),
        (of.RMSprop(0.01, momentum=0.5, centered=True, clipvalue=0.5), "float32"),
        (of.AdamW(schedules.ExponentialDecay(0.1, 2, 0.5), amsgrad=True), "float32"),
        (of.Adadelta(1.0, use_ema=True), "float64"),
        (of.Adamax(0.1, clipnorm=1.0), "float32"),
        (of.Nadam(0.1, global_clipnorm=1.0), "float32"),
        (of.Ftrl(0.1, l1_regularization_strength=0.01), "float32"),
        (of.Lion(0.01, weight_decay=0.1), "float32"),
        (of.Adafactor(0.1), "float32"),
        (of.Lamb(0.1), "float32"),
        (of.Adam(schedules.CosineDecay(0.1, 5)), "float32"),
    ]


def run(cluster):
    strategy, coordinator = connect(cluster)
    with strategy.scope():
        trained = [(optimizer, keras.Variable(START, dtype=dtype))
                   for optimizer, dtype in optimizers()]
        for optimizer, table in trained:
            optimizer.build([table])

    def replica_step():
        for index, (optimizer, table) in enumerate(trained):
            with tf.GradientTape() as tape:
                rows = tf.gather(table.value, [4, 1, 3]) if index % 2 else table.value
                loss = tf.reduce_sum(tf.square(rows - 1))
            optimizer.apply_gradients([(tape.gradient(loss, table.value), table)])

    step = tf.function(lambda: strategy.run(replica_step))
    for _ in range(4):
        coordinator.schedule(step)
    coordinator.join()

    results = {}
    for optimizer, table in trained:
        assert np.square(table.numpy() - 1).sum() < np.square(START - 1).sum(), optimizer.name
        for index, variable in enumerate([table, *optimizer.variables]):
            results[f"{optimizer.name}/{index}"] = variable.numpy()
    return results
