"""Lookup tables."""

import itertools

import numpy as np

from harness import STRING, values

INVALID = "INVALID_ARGUMENT"
PAIRS = [(np.int32, np.float32), (np.int64, np.int64), (np.int64, np.float64), (STRING, np.bool_),
         (STRING, np.int32)]


def key_pool(rng, dtype, count):
    """Distinct keys, none of which the dense tables below reserve."""
    numbers = rng.permutation(np.arange(1, 40 * count))[:count]
    if dtype == STRING:
        return np.array([b"k" * (number % 19) + b"%d" % number for number in numbers], STRING)
    return (numbers * rng.choice([8, -8], count)).astype(dtype)


def same_entries(stock, ours):
    """Exports are in no particular order."""
    def entries(keys, rows):
        return keys.shape, rows.shape, sorted(zip(keys.tolist(), rows.tolist()))
    assert entries(*ours) == entries(*stock)


class Table:
    def __init__(self, g, op, key_dtype, value_dtype, *inputs, **attrs):
        self.g, self.dtypes = g, (key_dtype, value_dtype)
        self.suffix = "V2" if op.endswith("V2") else ""
        self.handle = g.op(op, *inputs, key_dtype=key_dtype, value_dtype=value_dtype, **attrs)
        self.keep = g.op("LookupTableSize" + self.suffix, self.handle)

    def __call__(self, verb, *inputs, **keywords):
        self.g.run(self.keep)  # A table without a name lasts only as long as a graph has it.
        if verb == "LookupTableExport":
            keywords.update(Tkeys=self.dtypes[0], Tvalues=self.dtypes[1])
        return self.g.check(verb + self.suffix, self.handle, *inputs, **keywords)


def dense_table(g, key_dtype, value_dtype, key_shape=(), **attrs):
    reserved = (b"", b"gone") if key_dtype == STRING else (0, -1)
    empty, deleted = (np.full(key_shape, key, key_dtype) for key in reserved)
    return Table(g, "MutableDenseHashTableV2", key_dtype, value_dtype, empty, deleted,
                 **{"initial_num_buckets": 4, **attrs})


def test_static_tables(g, rng):
    for op, (key_dtype, value_dtype) in itertools.product(
            ["HashTable", "HashTableV2"], PAIRS + [(np.int64, STRING), (STRING, STRING)]):
        keys, entries = key_pool(rng, key_dtype, 60), values(rng, value_dtype, 41)
        default, table = entries[40:].reshape(()), Table(g, op, key_dtype, value_dtype)
        table("LookupTableFind", keys, default, fails="FAILED_PRECONDITION")
        for verb in ("InitializeTable", "LookupTableImport"):
            table(verb, keys[:40], entries[:40])
        for wanted in (keys.reshape(3, 4, 5), keys[:0], keys[:1].reshape(())):
            table("LookupTableFind", wanted, default)
        table("LookupTableExport", compare=same_entries)


def test_misuse_of_a_static_table(g):
    keys, table = np.array([1, 2, 1]), Table(g, "HashTableV2", np.int64, np.int32)
    table("InitializeTable", keys[:0], np.zeros(0, np.int32), fails=INVALID)
    table("InitializeTable", keys, [5, 6], fails=INVALID)
    table("InitializeTable", keys, [5.0, 6.0, 5.0], fails=INVALID)
    table("InitializeTable", keys, [5, 6, 7], fails="FAILED_PRECONDITION", message="same key 1")
    # Stock says ABORTED, which clients retry for ever.
    table("LookupTableExport", fails="FAILED_PRECONDITION", daemon_only=True)
    table("InitializeTable", keys, [5, 6, 5])
    table("InitializeTable", keys[:1], [5], fails="FAILED_PRECONDITION")
    table("LookupTableInsert", keys, [1, 2, 3], fails="UNIMPLEMENTED")
    table("LookupTableRemove", keys, fails="UNIMPLEMENTED")
    table("LookupTableFind", ["a"], 0, fails=INVALID)
    table("LookupTableFind", keys, [0, 0], fails=INVALID, message="for default value, got [2]")
    Table(g, "MutableHashTableV2", np.int64, np.int32)("InitializeTable", keys, [1, 2, 3],
                                                       fails=INVALID)


def test_mutable_tables_through_random_changes(g, rng):
    kinds = [("MutableHashTable", ()), ("MutableHashTableV2", ()),
             ("MutableHashTableOfTensors", (2,)), ("MutableHashTableOfTensorsV2", (3,))]
    for (op, width), (key_dtype, value_dtype) in zip(kinds * 2, PAIRS + [(np.int64, STRING)] * 3):
        table = Table(g, op, key_dtype, value_dtype, **(dict(value_shape=width) if width else {}))
        pool, default = key_pool(rng, key_dtype, 120), values(rng, value_dtype, width)
        table("LookupTableExport")
        for verb in ["Insert", "Insert", "Remove", "Insert", "Remove", "Import", "Insert"]:
            keys = rng.choice(pool, rng.integers(0, 90))
            if verb != "Remove":
                table("LookupTable" + verb, keys, values(rng, value_dtype, keys.shape + width))
            elif table.suffix:
                table("LookupTableRemove", keys)
            table("LookupTableFind", pool.reshape(2, 60), default)
        table("LookupTableFind", pool, values(rng, value_dtype, pool.shape + width))
        table("LookupTableExport", compare=same_entries)
        table("LookupTableInsert", pool, default, fails=INVALID)
    g.check("MutableHashTableOfTensorsV2", key_dtype=np.int64, value_dtype=np.int64,
            value_shape=[2, 2], fails=INVALID)


def test_dense_tables_have_tensorflows_buckets(g, rng):
    layouts = itertools.cycle([((), ()), ((2,), (1,)), ((), (3,))])
    for (key_dtype, value_dtype), (key_shape, width) in zip(PAIRS, layouts):
        table = dense_table(g, key_dtype, value_dtype, key_shape, value_shape=width)
        pool = key_pool(rng, key_dtype, 180)[:90 * max(key_shape, default=1)]
        pool, default = pool.reshape(90, *key_shape), values(rng, value_dtype, width)
        for begin, end in [(0, 3), (2, 20), (20, 50), (50, 80)]:
            table("LookupTableInsert", pool[begin:end],
                  values(rng, value_dtype, (end - begin, *width)))
            table("LookupTableRemove", pool[begin:begin + 2])
            table("LookupTableFind", pool, default)
            buckets = table("LookupTableExport")
        other = dense_table(g, key_dtype, value_dtype, key_shape, value_shape=width)
        other("LookupTableImport", *buckets)
        other("LookupTableInsert", pool[80:], values(rng, value_dtype, (10, *width)))
        other("LookupTableFind", pool, default)


def test_misuse_of_a_dense_table(g):
    table, one = dense_table(g, np.int64, np.int64), np.array([1])
    for reserved in (np.array([0]), np.array([-1])):
        table("LookupTableInsert", reserved, one, fails=INVALID)
        table("LookupTableFind", reserved, one[0], fails=INVALID)
        table("LookupTableRemove", reserved, fails=INVALID)
    for shape in [(3, 1), (0, 1), (4,), (4, 2), ()]:
        table("LookupTableImport", np.zeros(shape, np.int64), np.zeros(shape, np.int64),
              fails=INVALID, daemon_only=True)
    for attrs in [dict(initial_num_buckets=6), dict(initial_num_buckets=2),
                  dict(max_load_factor=1.0), dict(value_shape=[2, 2])]:
        g.run(dense_table(g, np.int64, np.int64, **attrs).keep, fails=INVALID)
    g.run(Table(g, "MutableDenseHashTableV2", np.int64, np.int64, one, one).keep, fails=INVALID,
          message="Empty and deleted keys")
    g.run(dense_table(g, np.int64, np.int64, initial_num_buckets=2**62).keep, fails=True,
          daemon_only=True)


def test_a_dense_table_survives_churn(g):
    """Stock runs out of empty buckets, and stores a key twice if one before it was deleted."""
    table = dense_table(g, np.int64, np.int64, initial_num_buckets=8)

    def run(verb, *inputs):
        return g.run(g.op(f"LookupTable{verb}V2", table.handle, *map(np.int64, inputs)),
                     daemon_only=True)

    run("Insert", [8, 16], [1, 2])
    run("Remove", [8])
    run("Insert", [16], [3])
    assert run("Size") == [1]
    for key in range(17, 40):
        run("Insert", [key], [key])
        run("Remove", [key])
    assert list(run("Find", [16, 8, 39], -5)[0]) == [3, -5, -5]


def test_an_export_does_not_follow_later_changes(g):
    table = dense_table(g, np.int64, np.int64, initial_num_buckets=8)
    export = g.op("LookupTableExportV2", table.handle, Tkeys=np.int64, Tvalues=np.int64)
    insert = g.op("LookupTableInsertV2", table.handle, np.int64([3]), np.int64([4]), after=export)
    keys, = g.run(g.op("Identity", export[0], after=insert), daemon_only=True)
    assert not keys.any()


def test_the_first_dense_table_op(g):
    """Clients before TensorFlow 1.13 have no deleted key; stock no longer runs their op."""
    table = Table(g, "MutableDenseHashTable", np.int64, np.float32, np.int64(0))
    insert = g.op("LookupTableInsert", table.handle, np.int64([-1, 5]), [1.5, 2.5])
    found, = g.run(g.op("LookupTableFind", table.handle, np.int64([5, 6, -1]), 0.0, after=insert),
                   daemon_only=True)
    assert list(found) == [2.5, 0, 1.5]


def test_anonymous_tables_are_new_each_time(g):
    keys, dtypes = np.int64([4, 5]), dict(key_dtype=np.int64, value_dtype=np.float32)
    for table, verb, entries in [
            (g.op("AnonymousHashTable", **dtypes), "Import", [1.0, 2.0]),
            (g.op("AnonymousMutableHashTable", **dtypes), "Insert", [1.0, 2.0]),
            (g.op("AnonymousMutableHashTableOfTensors", value_shape=[1], **dtypes), "Insert",
             [[1.0], [2.0]]),
            (g.op("AnonymousMutableDenseHashTable", np.int64(0), np.int64(-1), **dtypes), "Insert",
             [1.0, 2.0])]:
        before = g.op("LookupTableSizeV2", table)
        fill = g.op(f"LookupTable{verb}V2", table, keys, entries, after=before)
        found = g.op("LookupTableFindV2", table, keys + 1, entries[0], after=fill)
        for _ in range(2):
            assert g.run(before, found)[0] == 0


def test_tables_are_shared_by_name(g):
    first = Table(g, "MutableHashTableV2", np.int64, np.int32, name="ids",
                  use_node_name_sharing=True)
    first("LookupTableInsert", np.int64([1]), [2])
    assert Table(g, "MutableHashTable", np.int64, np.int32, shared_name="ids")(
        "LookupTableSize") == [1]
    g.run(Table(g, "MutableHashTableV2", np.int64, np.int64, shared_name="ids").keep, fails=INVALID)


def from_file(g, contents, key_dtype, value_dtype, key_index, value_index, op="HashTableV2",
              **keywords):
    path = g.scratch / "vocabulary"
    path.write_bytes(contents)
    table = Table(g, op, key_dtype, value_dtype)
    for _ in range(1 if keywords.get("fails") else 2):
        table("InitializeTableFromTextFile", str(path), key_index=key_index,
              value_index=value_index, **keywords)
    if not keywords.get("fails"):
        table("LookupTableExport", compare=same_entries)


def test_text_files(g):
    for contents in [b"a\t1\t.5\nb b\t-2\t1e3\n", b"a\t1\t2\r\r\nb\r\t 3 \t4\r\n",
                     b"\t7\t8\nz\t9\t0", b"z\t9\t0\r",
                     b"\xff\0\t1\t2\textra\n\r"]:
        from_file(g, contents, STRING, np.int64, -2, -1, op="HashTable")
        from_file(g, contents, STRING, np.int64, 0, -1, offset=10, vocab_size=1)
        from_file(g, contents, np.int64, STRING, -1, -2)
        from_file(g, contents, np.int64, np.float32, 1, 2, offset=3)
        from_file(g, contents, np.int32, np.float64, 1, 2, offset=3)
    from_file(g, b"1,a,\n2,,\n1,a\n", np.int64, STRING, 0, 1, delimiter=",")
    from_file(g, b"5\n6\n", np.int64, np.int64, -2, -1, vocab_size=2)


def test_bad_text_files(g):
    words = STRING, np.int64, -2, -1
    from_file(g, b"a\n\nb\n", *words, fails=INVALID, message="line 2")
    from_file(g, b"a\nb\n", *words, vocab_size=3, fails=INVALID)
    from_file(g, b"", *words, fails="OUT_OF_RANGE")
    from_file(g, b"a\na\n", *words, fails="FAILED_PRECONDITION", message="vocabulary")
    from_file(g, b"a\n", *words, delimiter="ab", fails=INVALID)
    from_file(g, b"a\tb\n", STRING, np.int64, 0, 1, fails=INVALID)
    from_file(g, b"a\t1\nb\n", STRING, np.int64, 0, 1, fails=INVALID)
    from_file(g, b"a\n", STRING, np.int32, -2, -1, fails=INVALID)
    from_file(g, b"a\n", STRING, np.float32, -2, -2, fails=INVALID)
    for path, code in [(str(g.scratch / "absent"), "NOT_FOUND"), ("", INVALID)]:
        Table(g, "HashTableV2", STRING, np.int64)("InitializeTableFromTextFile", path,
                                                  key_index=-2, value_index=-1, fails=code)
