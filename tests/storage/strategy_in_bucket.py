"""A tf.train.Checkpoint goes to a bucket while ParameterServerStrategy trains, or comes back.

Its arguments are save or restore; MinIO's address; the bucket; and a scratch folder.
"""

import gc
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.python.checkpoint import checkpoint as checkpoint_module
from tensorflow.python.training import py_checkpoint_reader

import strategy
from big_models import Repeating
from cluster import Cluster, Daemon, daemon_under_test
from minio import Bucket, Client

phase, address, name, scratch = sys.argv[1:]
bucket = Bucket(Client(address), name)
URL = f"{bucket.url}/run/ckpt"
OPTIONS = tf.train.CheckpointOptions(experimental_io_device="/job:ps/task:0")
ROWS_PER_STEP = 512


def stand_in_for_tensorflow_io():
    """The chief makes the folder, adds up the sizes of the files, and reads the list of objects."""
    read = py_checkpoint_reader.NewCheckpointReader
    checkpoint_module.file_io.recursive_create_dir = lambda _: None
    checkpoint_module._get_checkpoint_size = lambda _: 0
    py_checkpoint_reader.NewCheckpointReader = lambda url: read(bucket.download(url, Path(scratch)))


def main(cluster):
    distribution, coordinator = strategy.over(cluster)
    with distribution.scope():
        variables = [tf.Variable(tf.zeros([1 << 20])) for _ in range(3)]
    with tf.device(f"/job:ps/task:{len(cluster.spec['ps']) - 1}"):
        table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, -1)
    checkpoint = tf.train.Checkpoint(variables=variables, table=table)

    @tf.function
    def step():
        keys = table.size() + tf.range(ROWS_PER_STEP, dtype=tf.int64)
        table.insert(keys, 3 * keys)
        for variable in variables:
            variable.assign_add(tf.ones_like(variable))

    if phase == "save":
        with Repeating(lambda: coordinator.schedule(step).fetch()):
            for _ in range(2):
                checkpoint.write(URL, OPTIONS)
        Daemon(cluster).ask("restart")  # The client still holds exports whose parts are gone.
        coordinator.schedule(step).fetch()
        return

    checkpoint.read(URL, OPTIONS).assert_consumed()
    stock = py_checkpoint_reader.NewCheckpointReader(URL)
    for index, variable in enumerate(variables):
        saved = stock.get_tensor(f"variables/{index}/.ATTRIBUTES/VARIABLE_VALUE")
        assert saved.min() == saved.max() > 0 and np.array_equal(variable, saved)
    rows = len(stock.get_tensor("table/.ATTRIBUTES/table-keys"))
    coordinator.schedule(step).fetch()
    keys = tf.range(rows + ROWS_PER_STEP, dtype=tf.int64)
    assert rows and table.size() == len(keys) and np.array_equal(table.lookup(keys), 3 * keys)


if __name__ == "__main__":
    gc.disable()
    stand_in_for_tensorflow_io()
    with Cluster({"ps": 2 if phase == "save" else 1, "worker": 1}, ["ps", "worker"], scratch,
                 daemon_under_test()) as cluster:
        cluster.start("ps", "worker", settings=f'storage = {{ roots = [ "{bucket.url}" ]; }};')
        main(cluster)
