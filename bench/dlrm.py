"""A recommendation model shaped like DLRM: 26 tables, a dense tower below them and one above."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

BATCH, FEATURES, WIDTH = 512, 13, 32
ROWS = [int(rows) for rows in np.geomspace(10, 500_000, 26)]
BOTTOM, TOP = [512, 256, 64, WIDTH], [512, 256, 1]


def _tower(inputs: int, widths: list[int]) -> keras.Sequential:
    return keras.Sequential([keras.Input([inputs]),
                             *(keras.layers.Dense(width, "tanh") for width in widths)])


def _skewed_ids(rows: int) -> tf.Tensor:
    """By Zipf's law, with the frequent ones spread over the table."""
    ranks = tf.cast(tf.pow(float(rows), tf.random.uniform([BATCH])), tf.int64)
    return ranks * 7919 % rows


def _apply_adagrad(table: tf.Variable, sums: tf.Variable, gradient: tf.IndexedSlices) -> None:
    """Keras 3's own Adagrad would pass over the whole table."""
    ids, positions = tf.unique(gradient.indices)
    merged = tf.math.unsorted_segment_sum(gradient.values, positions, tf.size(ids))
    tf.raw_ops.ResourceSparseApplyAdagrad(var=table.handle, accum=sums.handle, lr=0.01,
                                          grad=merged, indices=ids)


def build() -> Callable[[], None]:
    """Makes the variables, and returns a replica's step."""
    tables = [tf.Variable(lambda: tf.random.normal([rows, WIDTH], stddev=0.05)) for rows in ROWS]
    sums = [tf.Variable(lambda: tf.fill([rows, WIDTH], 0.1)) for rows in ROWS]
    bottom, top = _tower(FEATURES, BOTTOM), _tower(WIDTH + (len(ROWS) + 1) ** 2, TOP)
    dense = bottom.trainable_variables + top.trainable_variables
    optimizer = keras.optimizers.Adam(1e-4)
    optimizer.build(dense)

    def step() -> None:
        features = tf.random.normal([BATCH, FEATURES])
        with tf.GradientTape() as tape:
            below = bottom(features)
            vectors = tf.stack([below, *(tf.nn.embedding_lookup(table, _skewed_ids(rows))
                                         for table, rows in zip(tables, ROWS))], axis=1)
            pairs = tf.reshape(tf.matmul(vectors, vectors, transpose_b=True), [BATCH, -1])
            loss = tf.reduce_mean(tf.square(top(tf.concat([below, pairs], 1)) - features[:, :1]))
        of_dense, of_tables = tape.gradient(loss, [dense, tables])
        optimizer.apply(of_dense, dense)
        for table, its_sums, gradient in zip(tables, sums, of_tables):
            _apply_adagrad(table, its_sums, gradient)

    return step
