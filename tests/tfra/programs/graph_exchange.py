"""Graph mode: checkpoints and TFRA's own files pass between the servers under test and stock ones,
also onto another number of servers."""

import itertools

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.training import saver as patched_by_tfra
from tensorflow_recommenders_addons import dynamic_embedding as de

from common import CHOOSY, assert_holds, devices

JOBS = {"ps": 3, "stock": 2, "worker": 1}
UNDER_TEST = ("ps",)
KEYS = np.random.default_rng(0).integers(-2**63, 2**63 - 1, 5000)
ROWS = np.random.default_rng(1).random((5000, 8), np.float32)
WORDS = np.array([b"w" * size for size in range(23)], object)
containers = (f"container{number}" for number in itertools.count())


class Model:
    def __init__(self, master, servers, saver=None, key_dtype=tf.int64, value_dtype=tf.float32):
        with tf.Graph().as_default() as graph, tf.container(next(containers)):
            self.table = de.get_variable(
                "items", key_dtype, value_dtype, dim=8, devices=devices(*servers),
                initializer=tf.zeros([8], value_dtype),
                kv_creator=de.CuckooHashTableCreator(saver=saver))
            self.saver = patched_by_tfra.Saver(sharded=True)
        self.session = tf.Session(f"grpc://{master}", graph)

    def run(self, build):
        with self.session.graph.as_default():
            return self.session.run(build(self.table))

    def fill(self, keys, rows, times=3):
        for _ in range(times):
            self.run(lambda table: table.upsert(tf.constant(keys), tf.constant(rows)))
        return self

    def contents(self):
        return self.run(lambda table: table.export())


def by_saver(master, folder, source, target, saver):
    first, second = Model(master, source, saver).fill(KEYS, ROWS), Model(master, target, saver)
    folder.mkdir()
    second.saver.restore(second.session, first.saver.save(first.session, f"{folder}/model"))
    assert_holds(KEYS, ROWS, second.contents())
    return sorted(path.name for path in folder.rglob("*_mht_*"))


def by_hand(master, folder, source, target, keys, rows):
    """Two halves are appended to one pair of files."""
    dtypes = dict(key_dtype=tf.as_dtype(keys.dtype), value_dtype=tf.as_dtype(rows.dtype))
    for half in slice(None, 10), slice(10, None):
        Model(master, (source, 2), **dtypes).fill(keys[half], rows[half]).run(
            lambda table: table.save_to_file_system(str(folder), append_to_file=True,
                                                    buffer_size=100))
    merged = Model(master, (target, 1), **dtypes)
    merged.run(lambda table: table.load_from_file_system(str(folder), load_entire_dir=True,
                                                         buffer_size=100))
    assert_holds(keys, rows, merged.contents())
    return [path.stat().st_size for path in sorted(folder.iterdir())]


def run(cluster):
    tf.disable_eager_execution()
    cluster.start("ps", "stock", "worker", settings=CHOOSY)
    folders, results = (cluster.scratch / f"saved{n}" for n in itertools.count()), {}
    for job in "worker", "ps":
        master = cluster.spec[job][0]
        if cluster.daemon:
            assert not len(Model(master, ("ps", 2)).fill(KEYS, ROWS, times=1).contents()[0])
        for ways in (("ps", 2), ("stock", 2)), (("stock", 2), ("ps", 2)):
            by_saver(master, next(folders), *ways, None)
        for ways in [(("ps", 2), ("stock", 2)), (("stock", 2), ("ps", 2)),
                     (("ps", 3), ("stock", 2)), (("stock", 2), ("ps", 3)),
                     (("ps", 3), ("stock", 1)), (("stock", 2), ("ps", 1))]:
            results[f"{job} {ways}"] = by_saver(master, next(folders), *ways, de.FileSystemSaver())
    for ways in ("ps", "stock"), ("stock", "ps"):
        for keys, rows in [(KEYS, ROWS), (WORDS, ROWS[:23]), (WORDS, ROWS[:23] < 0.5),
                           (KEYS[:23], np.stack([WORDS] * 8, 1))]:
            results[f"{ways} {keys.dtype} {rows.dtype}"] = by_hand(master, next(folders), *ways,
                                                                   keys, rows)
    return results
