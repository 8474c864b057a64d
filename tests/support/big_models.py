"""Models of a chosen size on one parameter server, as a real trainer builds them.

A step adds one to some rows and to their mirror images, in one update. So whatever is saved between
two updates reads the same from both ends.
"""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tensorflow as tf

from outages import despite_repeated_ids

v1 = tf.compat.v1

PS = "/job:ps/task:0"
WIDTH, BATCH = 64, 64
ROW_BYTES, KEY_BYTES = 4 * WIDTH, 8
FILL_ROWS = 8192
TRAINED_VARIABLES = 8


def mirrored_ids(rows):
    ids = tf.unique(tf.random.uniform([BATCH], 0, rows // 2, tf.int64))[0]
    return tf.concat([ids, rows - 1 - ids], 0)


def assert_symmetric(values):
    assert np.array_equal(values, values[::-1]), "this is not one moment of it"
    return float(values[:, 0].sum(dtype=np.float64))


class Variables:
    def __init__(self, size, count, make=tf.Variable):
        self.rows = size // count // ROW_BYTES // 2 * 2
        self.saved = [make(lambda: tf.zeros([self.rows, WIDTH]), name=f"v{index}")
                      for index in range(count)]
        self.trained = self.saved[::-max(count // TRAINED_VARIABLES, 1)]

    def fill(self, start):
        return tf.no_op()

    def train(self):
        ids = mirrored_ids(self.rows)
        return [v.scatter_add(tf.IndexedSlices(1 + 0 * tf.gather(v, ids), ids))
                for v in self.trained]

    def column_sum(self, start):
        ids = tf.range(start, tf.minimum(start + FILL_ROWS, self.rows), dtype=tf.int64)
        return tf.add_n([tf.reduce_sum(tf.gather(v, ids)[:, 0]) for v in self.trained])

    def saved_sum(self, reader):
        shapes = reader.get_variable_to_shape_map()
        names = [name for name, shape in shapes.items() if shape == [self.rows, WIDTH]]
        assert len(names) == len(self.saved)
        return sum(assert_symmetric(reader.get_tensor(name)) for name in names)


class Table:
    def __init__(self, size):
        self.rows = size // (ROW_BYTES + KEY_BYTES) // 2 * 2
        self.saved = [tf.lookup.experimental.MutableHashTable(
            tf.int64, tf.float32, np.full(WIDTH, -1e6, np.float32), name="table")]

    def keys(self, start):
        return tf.range(start, tf.minimum(start + FILL_ROWS, self.rows), dtype=tf.int64)

    def fill(self, start):
        return self.saved[0].insert(self.keys(start), tf.zeros([tf.size(self.keys(start)), WIDTH]))

    def train(self):
        ids = mirrored_ids(self.rows)
        return self.saved[0].insert(ids, self.saved[0].lookup(ids) + 1)

    def column_sum(self, start):
        return tf.reduce_sum(self.saved[0].lookup(self.keys(start))[:, 0])

    def saved_sum(self, reader):
        keys, values = (reader.get_tensor(name) for ending in ("-keys", "-values")
                        for name in reader.get_variable_to_shape_map() if name.endswith(ending))
        assert np.array_equal(np.sort(keys), np.arange(self.rows))
        return assert_symmetric(values[np.argsort(keys)])


class GraphTrainer:
    """`build` makes the model, given how to make a variable. `target` is the trainer's own task."""

    def __init__(self, target, build):
        self.target = target
        with tf.Graph().as_default() as self.graph, tf.device(PS):
            self.model = build(lambda value, name: v1.Variable(value, name=name, use_resource=True))
            self.start = v1.placeholder(tf.int64, [])
            self.filling = self.model.fill(self.start)
            self.summing = self.model.column_sum(self.start)
            self.training = tf.group(self.model.train())
            self.saver = v1.train.Saver(sharded=True, max_to_keep=1)
            self.initializer = v1.global_variables_initializer()
        self.connect()

    def connect(self):
        options = v1.GraphOptions(optimizer_options=dict(opt_level="L0"),
                                  rewrite_options=dict(disable_meta_optimizer=True))
        self.session = v1.Session(self.target, self.graph, v1.ConfigProto(graph_options=options))

    def initialize(self):
        self.session.run(self.initializer)
        for start in range(0, self.model.rows * isinstance(self.model, Table), FILL_ROWS):
            self.session.run(self.filling, {self.start: start})

    def step(self):
        despite_repeated_ids(lambda: self.session.run(self.training))

    def total(self):
        return sum(float(self.session.run(self.summing, {self.start: start}))
                   for start in range(0, self.model.rows, FILL_ROWS))

    def save(self, prefix):
        with self.graph.as_default():
            return self.saver.save(self.session, prefix, write_meta_graph=False)

    def restore(self, prefix):
        with self.graph.as_default():
            self.saver.restore(self.session, prefix)


class StrategyTrainer:
    """The same under ParameterServerStrategy, whose worker takes the steps."""

    def __init__(self, strategy, coordinator, build):
        with strategy.scope(), tf.device(PS):
            self.model = build(tf.Variable)
        self.coordinator, self.checkpoint = coordinator, tf.train.Checkpoint(model=self.model.saved)
        self.filling, self.summing, self.training = map(tf.function, (
            self._fill, self.model.column_sum, self._train))

    def _fill(self, start):
        self.model.fill(start)

    def _train(self):
        self.model.train()

    def _over_rows(self, function):
        results = [self.coordinator.schedule(function, (tf.constant(start, tf.int64),))
                   for start in range(0, self.model.rows, FILL_ROWS)]
        self.coordinator.join()
        return results

    def initialize(self):
        self._over_rows(self.filling)

    def step(self):
        self.coordinator.schedule(self.training)
        self.coordinator.join()

    def total(self):
        return sum(map(float, self.coordinator.fetch(self._over_rows(self.summing))))

    def save(self, prefix):
        return self.checkpoint.write(prefix)

    def restore(self, prefix):
        self.checkpoint.read(prefix).assert_consumed()


class Repeating:
    """Calls a function over and over on another thread, and notes how long each call took."""

    def __init__(self, function, pause=0.0):
        self.function, self.pause, self.seconds = function, pause, []
        self._is_over, self._pool = threading.Event(), ThreadPoolExecutor(1)

    def _once(self):
        began = time.perf_counter()
        self.function()
        self.seconds.append(time.perf_counter() - began)

    def _repeat(self):
        while not self._is_over.wait(self.pause):
            self._once()

    def __enter__(self):
        self.function()
        self._running = self._pool.submit(self._repeat)
        return self

    def __exit__(self, *_):
        self._is_over.set()
        self._running.result()
        self._pool.shutdown()
