"""ParameterServerStrategy: tf.train.Checkpoint passes tables between the servers under test and
stock ones, with TFRA's own files also onto another number of servers."""

import itertools

import numpy as np
import tensorflow as tf
from tensorflow_recommenders_addons import dynamic_embedding as de

from common import CHOOSY, assert_holds, devices

JOBS = {"ps": 3, "worker": 2}
UNDER_TEST = ("ps",)
KEYS = np.random.default_rng(0).integers(-2**63, 2**63 - 1, 5000)
ROWS = np.random.default_rng(1).random((5000, 8), np.float32)


def run(cluster):
    cluster.start("ps", "worker", settings=CHOOSY)
    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
        tf.train.ClusterSpec(cluster.spec), rpc_layer="grpc")
    strategy = tf.distribute.ParameterServerStrategy(resolver)
    folders, results = (cluster.scratch / f"saved{n}" for n in itertools.count()), {}

    def table_on(servers, saver):
        with strategy.scope():
            return de.Variable(name="items", dim=8, devices=devices(*servers), initializer=0.0,
                               kv_creator=de.CuckooHashTableCreator(saver=saver))

    def exchange(source, target, saver):
        first, second, folder = table_on(source, saver), table_on(target, saver), next(folders)
        for _ in range(3):
            first.upsert(KEYS, ROWS)
        saved = tf.train.Checkpoint(items=first).save(folder / "model")
        tf.train.Checkpoint(items=second).restore(saved)
        assert_holds(KEYS, ROWS, second.export())
        return sorted(path.name for path in folder.rglob("*_mht_*"))

    for ways in (("ps", 2), ("worker", 2)), (("worker", 2), ("ps", 2)):
        exchange(*ways, None)
    for ways in [(("ps", 2), ("worker", 2)), (("worker", 2), ("ps", 2)),
                 (("ps", 3), ("worker", 2)), (("worker", 2), ("ps", 3)),
                 (("ps", 3), ("worker", 1)), (("worker", 2), ("ps", 1))]:
        results[str(ways)] = exchange(*ways, de.FileSystemSaver())
    return results
