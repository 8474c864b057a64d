"""The `tables` rules, as trainers and the operator see them."""

import contextlib
import itertools
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from big_models import Repeating
from outages import keeping, patiently

WIDTH = 16
ROW_BYTES = 8 + 4 * WIDTH + 16


class Model:
    """Tables that are trained together: a step adds one to the row of each id in each of them."""

    def __init__(self, task, *names, width=WIDTH):
        with tf.Graph().as_default() as graph:
            self.ids = tf.placeholder(tf.int64, [None])
            self.tables = [tf.lookup.experimental.MutableHashTable(
                tf.int64, tf.float32, tf.zeros([width]), name=name) for name in names]
            self.rows = [table.lookup(self.ids) for table in self.tables]
            with tf.control_dependencies(self.rows):
                self.step = [table.insert(self.ids, rows + 1)
                             for table, rows in zip(self.tables, self.rows)]
            self.exports = [table.export() for table in self.tables]
            self.saver = tf.train.Saver(sharded=True)
        self.session = task.sessions.enter_context(
            contextlib.closing(tf.Session(f"grpc://{task.address}", graph)))

    def train(self, ids):
        self.session.run(self.step, {self.ids: ids})

    def read(self, ids):
        return self.session.run(self.rows[0], {self.ids: ids})[:, 0].tolist()

    def save(self, folder):
        with self.session.graph.as_default():
            return self.saver.save(self.session, str(folder / "model"), write_meta_graph=False)

    def restore(self, prefix):
        with self.session.graph.as_default():
            self.saver.restore(self.session, prefix)

    def keys(self):
        return [sorted(keys) for keys, _ in self.session.run(self.exports)]


@pytest.fixture
def serve(start):
    """As `start`. Sessions are closed first, since they would wait for a daemon that has gone."""
    with contextlib.ExitStack() as stack:
        def serve(settings):
            task = start(settings)
            stack.callback(task.stop)
            task.sessions = stack.enter_context(contextlib.ExitStack())
            return task
        yield serve


def tables_of(task):
    return {table["name"]: table for table in task.ask("tables")["tables"]}


def metric(task, name):
    return int(re.search(rf"^tensorworker_{name} (\d+)$", task.ctl("metrics").stdout, re.M)[1])


def test_the_operator_sees_each_table_its_rule_and_its_counts(serve):
    task = serve('tables = ( { match = "items*"; admit_after = 2; }, { width = 4; } );')
    items = Model(task, "items")
    Model(task, "users").train([1, 2, 3])
    Model(task, "tags", width=4).train([1])
    items.train([5, 6, 7])
    items.train([5, 6, 8])
    assert items.read([5, 6, 7, 8]) == [1, 1, 0, 0]

    tables = tables_of(task)
    assert {name: table["rule"] for name, table in tables.items()} == dict(items=1, tags=2,
                                                                           users=None)
    assert tables["items"] == dict(
        tables["items"], width=WIDTH, rows=2, hits=2, misses=8, admissions=2, rejections=4,
        evictions=0, expirations=0, kind="mutable", key="int64", value="float")
    assert re.search(r"^items +1 +16 +2 ", task.ctl("tables").stdout, re.M)
    assert metric(task, "table_rows") == 6
    assert metric(task, "table_bytes") == sum(table["bytes"] for table in tables.values())

    task.sessions.close()
    tf.Session.reset(f"grpc://{task.address}")
    assert (tables_of(task), metric(task, "tables")) == ({}, 0)
    assert metric(task, "table_rejections_total") == 4


def test_a_reload_changes_the_rules_of_tables_that_exist(serve):
    task = serve("tables = ( );")
    model = Model(task, "items")
    model.train(np.arange(50_000))
    model.train(np.arange(100))

    task.reconfigure("( )", '( { max_size = "1M"; admit_after = 2; } )')
    model.train([-1])
    task.until("tables", lambda answer: answer["tables"][0]["bytes"] <= 1 << 20)
    assert model.read(np.arange(-1, 100)) == [0] + [2] * 100
    assert 9000 < tables_of(task)["items"]["rows"] < (1 << 20) // ROW_BYTES

    task.reconfigure('max_size = "1M"; admit_after = 2;', 'expire_after = "1ms";')
    table = task.until("tables", lambda answer: answer["tables"][0]["bytes"] < 8192)["tables"][0]
    assert (table["rows"], table["evictions"] + table["expirations"]) == (0, 50_000)

    task.reconfigure('{ expire_after = "1ms"; }', "")
    model.train([7])
    assert (model.read([7]), tables_of(task)["items"]["rule"]) == ([1], None)


def test_trainers_stream_through_a_row_and_its_slots_in_fixed_memory(serve, tmp_path):
    task = serve('tables = ( { match = "items*"; max_size = "2M"; } ); '
                 'server = { memory_limit = "48M"; };')
    model = Model(task, "items", "train/items/Adam/m", "train/items/Adam/v")

    def stream(trainer):
        own = np.arange(50) - 50 * (trainer + 1)
        for step in range(100):
            model.train(np.concatenate([own, np.arange(1000) + 1000 * (3 * step + trainer)]))
        return model.read(own)

    model.train([0])
    with ThreadPoolExecutor(3) as pool:
        trainers = [pool.submit(stream, trainer) for trainer in range(3)]
        while not all(trainer.done() for trainer in trainers):
            saved = model.save(tmp_path)
    assert [trainer.result() for trainer in trainers] == [[100] * 50] * 3

    row, *slots = model.keys()
    assert slots == [row, row] and len(row) > 0.9 * (2 << 20) / ROW_BYTES
    assert all(table["bytes"] <= 2 << 20 for table in tables_of(task).values())

    reader = tf.train.load_checkpoint(saved)
    keys, values = reader.get_tensor("items-keys"), reader.get_tensor("items-values")
    assert len(set(keys)) == len(keys) and (values[keys > 0] == 1).all()


def test_a_restore_admits_everything(serve, tmp_path):
    task = serve("tables = ( );")
    model = Model(task, "items")
    model.train(np.arange(5000))
    saved = model.save(tmp_path)

    task.sessions.close()
    task.restart("tables = ( { admit_after = 3; } );")
    model = Model(task, "items")
    model.restore(saved)
    model.train([0, -1])
    assert model.read([-1, 0, 4999]) == [0, 2, 1]


def test_a_table_at_the_memory_limit_refuses_new_keys_until_a_rule_makes_room(serve):
    task = serve('tables = ( ); server = { memory_limit = "32M"; };')
    model, rows = Model(task, "items"), 0
    with pytest.raises(tf.errors.ResourceExhaustedError, match="server.memory_limit"):
        while True:
            model.train(np.arange(rows, rows + 2000))
            rows += 2000
    assert tables_of(task)["items"]["rows"] == rows > (26 << 20) / ROW_BYTES
    assert model.read([0, rows - 1, rows]) == [1, 1, 0]

    task.reconfigure("( )", '( { max_size = "16M"; } )')
    task.until("tables", lambda answer: answer["tables"][0]["bytes"] <= 16 << 20)
    model.train(np.arange(rows, rows + 2000))
    assert model.read([0, rows]) == [1, 1]


@pytest.mark.parametrize("how", ["restart", "stop"])
def test_ages_and_counts_of_writes_outlast_the_process(serve, tmp_path, how):
    settings = keeping(tmp_path / "last") + "tables = ( { admit_after = 2; } );"
    task = serve(settings)
    model = Model(task, "items")
    for _ in range(2):
        model.train(np.arange(100_000))
    model.train(np.arange(40_000, 45_000))
    model.train([-1])

    if how == "restart":
        assert task.ask("restart")["shared_bytes"] > 100_000 * ROW_BYTES
    else:
        task.stop()
        task.restart(settings)
    patiently(lambda: model.train([-1, -2]))
    assert model.read([-1, -2]) == [1, 0]

    task.reconfigure("admit_after = 2", 'max_size = "1M"')
    task.until("tables", lambda answer: answer["tables"][0]["bytes"] <= 1 << 20)
    assert model.read(np.arange(40_000, 45_000)) == [2] * 5000


def test_restarts_lose_no_row_while_rows_are_dropped(serve):
    task = serve('tables = ( { max_size = "8M"; expire_after = "1h"; } );')
    model, steps = Model(task, "items", "items/slot"), itertools.count()

    def step():
        model.train(np.concatenate([np.arange(-100, 0), np.arange(5000) + 5000 * next(steps)]))

    with Repeating(step):
        task.until("tables", lambda answer: any(table["evictions"] for table in answer["tables"]))
        for _ in range(5):
            task.ask("restart")
            task.until("tables", lambda answer: answer["tables"][0]["evictions"])
    row, slot = model.keys()
    assert row == slot and len(set(row)) == len(row)
    assert model.read(row) == [next(steps)] * 100 + [1] * (len(row) - 100)
