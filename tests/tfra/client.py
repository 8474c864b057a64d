"""A TensorFlow client that uses TFRA's ops as TFRA's Python does, with tables on two daemons.

    client.py graph|eager FOLDER
"""

import functools
import os
import sys
import traceback
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.eager import context, execute
from tensorflow.python.framework import op_def_library
from tensorflow.python.training.saver import BaseSaverBuilder

import tfra
from cluster import Cluster, Daemon, daemon_under_test

CHOOSY = 'tables = ( { width = 3; admit_after = 3; } );'
DTYPES = dict(key_dtype=tf.int64, value_dtype=tf.float32)
KEYS = np.random.default_rng(0).integers(-2**63, 2**63 - 1, 3000)


def apply(op, name=None, **arguments):
    """The op's outputs, or in a graph the op itself if it has none."""
    if not tf.executing_eagerly():
        return op_def_library.apply_op(op, name, **arguments)
    definition = next(each for each in tfra.definitions().op if each.name == op)
    inputs = [tf.convert_to_tensor(arguments.pop(arg.name)) for arg in definition.input_arg]
    arguments |= {arg.type_attr: given.dtype
                  for arg, given in zip(definition.input_arg, inputs) if arg.type_attr}
    attrs = [part for key, value in arguments.items()
             for part in (key, getattr(value, "as_datatype_enum", value))]
    outputs = execute.execute(op.encode(), len(definition.output_arg), inputs, tuple(attrs),
                              context.context())
    return outputs[0] if outputs and len(outputs) == 1 else outputs


class Shard(BaseSaverBuilder.SaveableObject):
    def __init__(self, prefix, name, task, width):
        self.prefix = prefix + tfra.TABLE
        with tf.device(f"/job:ps/task:{task}"):
            self.handle = apply(f"{self.prefix}OfTensors", shared_name=name, value_shape=[width],
                                container="", use_node_name_sharing=False, init_size=0, **DTYPES)
            specs = [BaseSaverBuilder.SaveSpec(tensor, "", f"{name}-{part}")
                     for tensor, part in zip(self.export(), ("keys", "values"))]
        super().__init__(self.handle, specs, name)

    def apply(self, suffix, **arguments):
        return apply(self.prefix + suffix, table_handle=self.handle, **arguments)

    def export(self):
        return self.apply("Export", Tkeys=tf.int64, Tvalues=tf.float32)

    def restore(self, tensors, _):
        return self.apply("Import", keys=tensors[0], values=tensors[1])


class Embedding:
    """Only the shards' handles are placed: their users must follow them."""

    def __init__(self, prefix, name, width=2):
        self.prefix, self.width = prefix, width
        self.shards = [Shard(prefix, f"{name}_mht_{task + 1}of2", task, width) for task in range(2)]

    def step(self, ids):
        """Adds one to the row of each id, and gives the rows as they were."""
        with tf.device("/job:ps/task:0"):
            deal = functools.partial(apply, f"{self.prefix}DynamicPartition", num_partitions=2,
                                     partitions=tf.cast(ids % 2, tf.int32))
            parts, places = deal(data=ids), deal(data=tf.range(tf.size(ids)))
        found, updates = [], []
        for shard, keys in zip(self.shards, parts):
            rows, exists = shard.apply("FindWithExists", keys=keys,
                                       default_value=tf.zeros([self.width]))
            updates.append(shard.apply("Accum", keys=keys, values_or_deltas=tf.ones_like(rows),
                                       exists=exists))
            found.append(rows)
        with tf.device("/job:ps/task:1"), tf.control_dependencies(updates):
            return apply(f"{self.prefix}DynamicStitchFast", indices=places, data=found)


def assert_counts(step, counts):
    random = np.random.default_rng(counts.sum())
    for _ in range(5):
        chosen = random.permutation(len(KEYS))[:1000]
        np.testing.assert_array_equal(step(KEYS[chosen]), np.stack([counts[chosen]] * 2, 1))
        counts[chosen] += 1


def train_and_restore(cluster, target, prefix, name):
    counts, ids, table = np.zeros(len(KEYS), int), tf.placeholder(tf.int64), Embedding(prefix, name)
    plain, called = table.step(ids), tf.function(table.step, autograph=False)(ids)
    saver = tf.train.Saver(table.shards, sharded=True)
    with tf.Session(target) as session:
        assert_counts(lambda keys: session.run(plain, {ids: keys}), counts)
        saved = saver.save(session, f"{cluster.scratch}/{name}", write_meta_graph=False)
        session.run(plain, {ids: KEYS})
        session.run(table.shards[0].apply("Clear", **DTYPES))
        saver.restore(session, saved)
        stored = tf.train.load_variable(saved, f"{name}_mht_2of2-keys")
        assert sorted(stored) == sorted(KEYS[(counts > 0) & (KEYS % 2 == 1)])
        assert_counts(lambda keys: session.run(called, {ids: keys}), counts)


def restore_by_inserts(target, name):
    shard = Shard("TFRA>", name, 0, width=3)
    insert = functools.partial(shard.apply, "Insert", values=tf.ones([2, 3]))
    with tf.Session(target) as session:
        session.run(insert(keys=KEYS[:2]))
        with tf.name_scope(f"{name}_table_restore"):
            session.run(insert(keys=KEYS[2:4]))
        assert sorted(session.run(shard.export())[0]) == sorted(KEYS[2:4])


def graph(cluster):
    tf.disable_eager_execution()
    own = tf.train.Server(cluster.spec, job_name="worker", task_index=0)
    for master, target in ("stock", own.target), ("daemon", f"grpc://{cluster.spec['ps'][0]}"):
        for number, prefix in enumerate(tfra.PREFIXES):
            with tf.Graph().as_default():
                train_and_restore(cluster, target, prefix, f"{master}{number}")
                restore_by_inserts(target, f"{master}{number}")


def eager(cluster):
    tf.config.experimental_connect_to_cluster(tf.train.ClusterSpec({"ps": cluster.spec["ps"]}))
    counts, table = np.zeros(len(KEYS), int), Embedding("TFRA>", "table")
    assert_counts(tf.function(table.step, autograph=False), counts)
    sizes = [int(shard.apply("Size")) for shard in table.shards]
    assert sum(sizes) == np.count_nonzero(counts)
    assert [Daemon(cluster, "ps", task).ask("tables")["tables"][0]["rows"]
            for task in range(2)] == sizes

    shard, path = Shard("TFRA>", "choosy", 0, width=3), cluster.scratch / "choosy-keys"
    shard.apply("Insert", keys=KEYS[:2], values=tf.ones([2, 3]))
    KEYS[2:4].tofile(path)
    with tf.device("/job:localhost"):
        records = tf.data.FixedLengthRecordDataset([str(path)], 8).batch(2)
        keys = tf.io.decode_raw(next(iter(records)), tf.int64)[:, 0]
    shard.apply("Insert", keys=keys, values=tf.ones([2, 3]))
    assert sorted(shard.export()[0].numpy()) == sorted(KEYS[2:4])


def main(mode, folder):
    tfra.declare()
    with Cluster({"ps": 2, "worker": 1}, ["ps"], Path(folder), daemon_under_test()) as cluster:
        cluster.start("ps", settings=CHOOSY)
        {"graph": graph, "eager": eager}[mode](cluster)
        cluster.stop_daemons()


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)  # TensorFlow's exit handlers would wait for the daemons.
