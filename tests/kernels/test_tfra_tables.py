"""TFRA's cuckoo tables, which stock TensorFlow lacks, against a dictionary."""

import numpy as np
import pytest

import tfra
from harness import assert_same, values
from tfra_table import DTYPE_PAIRS, Table

F = np.float32
REFUSED = dict(fails="INVALID_ARGUMENT")


def added(row, delta):
    return row | delta if row.dtype == bool else row + delta


class Model(dict):
    def find(self, keys, defaults):
        defaults = np.broadcast_to(defaults, keys.shape + defaults.shape[-1:])
        rows = defaults.reshape(-1, defaults.shape[-1]).copy()
        for at, key in enumerate(keys.flat):
            rows[at] = self.get(key, rows[at])
        exists = np.array([key in self for key in keys.flat], bool)
        return rows.reshape(defaults.shape), exists.reshape(keys.shape)

    def insert(self, keys, rows):
        self.update(zip(keys.flat, rows.reshape(-1, rows.shape[-1])))

    def accumulate(self, keys, rows, flags):
        for key, row, flag in zip(keys.flat, rows.reshape(-1, rows.shape[-1]), flags.flat):
            if flag == (key in self):
                self[key] = added(self[key], row) if flag else row


def some_keys(rng, dtype):
    if dtype == object:
        return np.array([b"", b"\0", b"\0\0", *map(rng.bytes, range(1, 60, 3))], dtype)
    limits = np.iinfo(dtype)
    return np.array([limits.min, limits.max, -1, *range(10), *values(rng, dtype, 10, 0, 2**31 - 1)],
                    dtype)


@pytest.mark.parametrize("key_dtype, value_dtype", DTYPE_PAIRS, ids=str)
def test_changes_follow_the_model(g, rng, key_dtype, value_dtype):
    known, model = some_keys(rng, key_dtype), Model()
    tables = [Table(g, key_dtype, value_dtype, 3, prefix, shared_name="both")
              for prefix in tfra.PREFIXES]
    for turn, shape in enumerate([(12,), (), (2, 3, 2), (0,), (30,)]):
        table = tables[turn % 2]

        def batch():
            return (known[rng.integers(len(known), size=(1, *shape))].reshape(shape),
                    values(rng, value_dtype, (*shape, 3)))

        keys, rows = batch()
        table.insert(keys, rows)
        model.insert(keys, rows)
        if value_dtype != object:
            flagged = *batch(), values(rng, bool, shape)
            table.run("Accum", *flagged)
            model.accumulate(*flagged)

        keys, defaults = batch()
        assert_same(model.find(keys, defaults)[0], table.run("Find", keys, defaults)[0], exact=True)
        default = values(rng, value_dtype, 3)
        for wanted, got in zip(model.find(keys, default),
                               table.run("FindWithExists", keys, default), strict=True):
            assert_same(wanted, got, exact=True)

        keys = np.atleast_1d(batch()[0])[:4]
        table.run("Remove", keys)
        for key in keys.flat:
            model.pop(key, None)
        table.assert_holds(model)


@pytest.mark.parametrize("prefix", tfra.PREFIXES)
def test_import_replaces_and_clear_empties(g, prefix):
    table = Table(g, np.int64, F, 2, prefix)
    table.insert(np.int64([1, 2]), F([[1, 1], [2, 2]]))
    table.run("Import", np.int64([2, 3, 3]), F([[4, 4], [5, 5], [6, 6]]))
    table.assert_holds({2: F([4, 4]), 3: F([6, 6])})
    table.run("Clear", **table.dtypes)
    table.assert_holds({})
    table.insert(np.int64([3]), F([[7, 7]]))
    table.assert_holds({3: F([7, 7])})


def test_defaults_for_each_key_may_be_flat(g):
    """TFRA's own Python makes them so, whatever the keys' shape."""
    defaults = np.arange(8, dtype=F).reshape(4, 2)
    found, = Table(g, np.int64, F, 2).run("Find", np.int64([[1, 2], [3, 4]]), defaults)
    assert_same(defaults.reshape(2, 2, 2), found)


def test_init_size_changes_nothing(g):
    for size in -1, 1, 2**62:
        table = Table(g, np.int64, F, 1, init_size=size)
        table.insert(np.int64([1, 2]), F([[1], [2]]))
        table.assert_holds({1: F([1]), 2: F([2])})


def test_tensorflows_ops_work_on_it(g):
    table = Table(g, np.int64, F, 1)
    g.check("LookupTableInsertV2", table.handle, np.int64([5]), F([[6]]), daemon_only=True)
    table.assert_holds({5: F([6])})


def test_bad_requests_leave_it_alone(g):
    table, keys, rows = Table(g, np.int64, F, 2), np.int64([1, 2]), F([[1, 1], [2, 2]])
    table.insert(keys, rows)
    flags = np.ones(2, bool)
    for op, more in [("Insert", []), ("Import", []), ("Accum", [flags]), ("Find", []),
                     ("FindWithExists", [])]:
        for bad_rows in F(1), np.ones((0, 2), F), F([1]), rows.astype(np.float64):
            table.run(op, keys, bad_rows, *more, **REFUSED)
        table.run(op, keys.astype(np.int32), rows, *more, **REFUSED)
    table.run("Insert", keys, rows[:1], **REFUSED)
    table.run("Insert", keys, np.ones((2, 3), F), **REFUSED)
    table.run("Accum", keys, rows, flags[:1], **REFUSED)
    table.run("Remove", np.int32([1]), **REFUSED)
    table.run("Export", Tkeys=np.int64, Tvalues=np.int32, **REFUSED)
    table.assert_holds(dict(zip(keys, rows)))

    words = np.array([[b"a"], [b"b"]], object)
    Table(g, np.int64, object, 1).run("Accum", keys, words, flags, **REFUSED)
    for shape in [], [2, 2], [None], None:
        g.check("TFRA>CuckooHashTableOfTensors", value_shape=shape, **table.dtypes, fails=True,
                daemon_only=True)
    variable = g.op("VarHandleOp", dtype=F, shape=[], shared_name="variable")
    g.check("TFRA>CuckooHashTableSize", variable, fails=True, daemon_only=True)
