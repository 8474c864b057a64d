"""A Keras layer under ParameterServerStrategy: `fit`, then a SavedModel whose tables stream to
files of their own."""

import numpy as np
import tensorflow as tf
from tensorflow_recommenders_addons import dynamic_embedding as de

from common import devices, in_order

JOBS = {"ps": 2, "worker": 1}
UNDER_TEST = ("ps",)
RTOL, ATOL = 1e-4, 1e-5


def examples(_):
    ids = np.random.default_rng(0).integers(200, size=(512, 1)) * 10**13 + 7
    ids += ids // 10**13 % 2
    labels = (ids % 2).astype(np.float32)
    return tf.data.Dataset.from_tensor_slices((ids, labels)).repeat().batch(64)


def run(cluster):
    cluster.start("ps", "worker")
    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
        tf.train.ClusterSpec(cluster.spec), rpc_layer="grpc")
    with tf.distribute.ParameterServerStrategy(resolver).scope():
        layer = de.keras.layers.SquashedEmbedding(
            16, initializer=tf.keras.initializers.Constant(0.1), devices=devices("ps", 2),
            name="items", kv_creator=de.CuckooHashTableCreator(saver=de.FileSystemSaver()))
        ids = tf.keras.Input([1], dtype=tf.int64)
        head = tf.keras.layers.Dense(1, "sigmoid", kernel_initializer="ones")
        model = tf.keras.Model(ids, head(layer(ids)))
        model.compile(de.DynamicEmbeddingOptimizer(tf.keras.optimizers.legacy.Adam(0.05)),
                      "binary_crossentropy")
    losses = model.fit(tf.keras.utils.experimental.DatasetCreator(examples), epochs=3,
                       steps_per_epoch=8, verbose=0).history["loss"]
    export = cluster.scratch / "export"
    model.save(export, options=tf.saved_model.SaveOptions(namespace_whitelist=["TFRA"]))
    files = {path.name: np.sort(np.fromfile(path, np.int64)) for path in export.rglob("*-keys")}
    assert losses[-1] < losses[0] / 2 and files, (losses, files)
    return {"losses": losses, **in_order("items", *layer.params.export()), **files}
