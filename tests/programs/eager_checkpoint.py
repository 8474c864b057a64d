"""Checkpoints and a SavedModel from parameter servers: read locally, restored with other shards."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from strategy import connect

JOBS = {"ps": 2, "worker": 1}
UNDER_TEST = ("ps",)
LOCAL = "/job:chief/replica:0/task:0"
TABLE = np.random.default_rng(0).normal(size=(30, 4)).astype(np.float32)


class Model(tf.Module):
    def __init__(self, table):
        self.table = tf.Variable(table, name="table")
        self.scale = tf.Variable(1.0, dtype=tf.float64, name="scale")
        self.step = tf.Variable(0, dtype=tf.int64, name="step")
        self.tag = tf.Variable("new", name="tag")

    def advance(self):
        for shard in self.table.variables:
            shard.assign(2 * shard)
        self.scale.assign_add(0.25)
        self.tag.assign(f"step {self.step.assign_add(1).numpy()}")

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int32)])
    def serve(self, ids):
        return tf.nn.embedding_lookup(self.table, ids) * tf.cast(self.scale, tf.float32)


def contents(prefix):
    reader = tf.train.load_checkpoint(prefix)
    return {key.split("/.")[0]: reader.get_tensor(key)
            for key in reader.get_variable_to_shape_map() if "/." in key}


def run(cluster):
    shards = 2
    strategy, _ = connect(cluster, lambda shape, dtype: [shards] + [1] * (len(shape) - 1))
    with strategy.scope():
        model = Model(TABLE)
    folder = cluster.scratch / "checkpoints"
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(model=model), folder, max_to_keep=2)
    for _ in range(3):
        model.advance()
        manager.save()
    results = {f"saved/{key}": value for key, value in contents(manager.latest_checkpoint).items()}
    np.testing.assert_array_equal(results["saved/model/table"], 8 * TABLE)
    results["files"] = sorted(path.name for path in folder.iterdir())

    manager.checkpoint.restore(manager.checkpoints[0]).assert_consumed()
    assert (model.step.numpy(), model.tag.numpy()) == (2, b"step 2")
    results["rolled_back"] = tf.convert_to_tensor(model.table).numpy()

    shards = 3
    with strategy.scope():
        resharded, too_small = Model(0 * TABLE), Model(TABLE[:9])
    tf.train.Checkpoint(model=resharded).restore(manager.latest_checkpoint).assert_consumed()
    results |= {f"resharded{index}": shard.numpy()
                for index, shard in enumerate(resharded.table.variables)}
    np.testing.assert_array_equal(tf.convert_to_tensor(resharded.table), 8 * TABLE)
    try:
        tf.train.Checkpoint(model=too_small).restore(manager.latest_checkpoint)
    except (tf.errors.OpError, ValueError) as error:
        results["wrong_shape"] = type(error).__name__
    assert "wrong_shape" in results

    through_client = tf.train.CheckpointOptions(experimental_io_device=LOCAL)
    prefix = tf.train.Checkpoint(model=resharded).write(cluster.scratch / "local", through_client)
    np.testing.assert_array_equal(contents(prefix)["model/table"], 8 * TABLE)

    export = cluster.scratch / "export"
    tf.saved_model.save(resharded, export, signatures=resharded.serve)
    results["export_files"] = sorted(path.name for path in Path(export, "variables").iterdir())
    with tf.device(LOCAL):
        loaded = tf.saved_model.load(export)
        results["served"] = loaded.serve([29, 0, 11]).numpy()
    np.testing.assert_allclose(results["served"], 8 * 1.75 * TABLE[[29, 0, 11]], rtol=1e-6)
    return results
