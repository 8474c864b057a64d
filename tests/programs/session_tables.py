"""Vocabularies and mutable hash tables live on the parameter servers, shared by sessions and
checkpointed."""

import numpy as np
import tensorflow.compat.v1 as tf

JOBS = {"ps": 2, "worker": 1}
UNDER_TEST = ("ps", )
WORDS = ["shoe", "hat", "żółw", "two words", "sock"]
QUERIES = WORDS + ["", "unseen"] + ["long" * n for n in (3, 6, 12, 40)]
IDS = np.arange(1, 41) * 982451653


def vocabularies(path):
    """Returns what to fetch, with the strings hashed on the parameter server too."""
    lookup, words = tf.lookup, tf.placeholder_with_default(QUERIES, [None])
    line, whole = lookup.TextFileIndex.LINE_NUMBER, lookup.TextFileIndex.WHOLE_LINE
    with tf.device("/job:ps/task:0"):
        prices = lookup.StaticHashTable(
            lookup.KeyValueTensorInitializer(WORDS,
                                             np.arange(5, dtype=np.float32) / 4), -1.0)
        index = lookup.StaticVocabularyTable(
            lookup.TextFileInitializer(path, tf.string, 0, tf.int64, line), 1000)
        counts = lookup.StaticHashTable(
            lookup.TextFileInitializer(path, tf.string, 0, tf.int64, 1, vocab_size=3), 0)
    with tf.device("/job:ps/task:1"):
        lines = lookup.StaticHashTable(
            lookup.TextFileInitializer(path, tf.int64, line, tf.string, whole), "?")
        return {
            "prices": prices.lookup(words), "index": index.lookup(words),
            "counts": counts.lookup(words), "lines": lines.lookup(index.lookup(words)),
            "sizes": [prices.size(), index.size(),
                      counts.size()], "fast": tf.strings.to_hash_bucket_fast(words, 2**40),
            "legacy": tf.strings.to_hash_bucket(words, 2**40),
            "strong": tf.strings.to_hash_bucket_strong(words, 2**40, key=[1, 2])}


class Mutables:
    def __init__(self, first="/job:ps/task:0", second="/job:ps/task:1"):
        kinds = tf.lookup.experimental
        with tf.device(first):
            self.seen = kinds.MutableHashTable(tf.string, tf.int64, -1, name="seen")
            self.vectors = kinds.MutableHashTable(tf.int64, tf.float32, [0.0, 0.0], name="vectors")
        with tf.device(second):
            self.slots = kinds.DenseHashTable(tf.int64, tf.float32, [9.0, 9.0], 0, -1,
                                              initial_num_buckets=8, name="slots")
            self.codes = kinds.DenseHashTable(tf.string, tf.int64, -1, "<empty>", "<deleted>",
                                              initial_num_buckets=4, name="codes")
        self.saver = tf.train.Saver(sharded=True)

    def fill(self, session, scale):
        vectors, numbers = np.stack([IDS % 7, IDS % 11], 1).astype(np.float32) * scale, np.arange(
            len(QUERIES)) * scale
        for tables, keys, values in [((self.seen, self.codes), QUERIES, numbers),
                                     ((self.vectors, self.slots), IDS, vectors)]:
            session.run([table.insert(keys, values) for table in tables])
            session.run([table.remove(tf.constant(keys[1:4])) for table in tables])
            session.run([table.insert(keys[3:6], values[:3]) for table in tables])

    def read(self, session):
        words, ids = tf.constant(QUERIES + ["absent"]), tf.constant(np.append(IDS, 5))
        tables = {"seen": words, "codes": words, "vectors": ids, "slots": ids}
        values = session.run({
            name: getattr(self, name).lookup(keys)
            for name, keys in tables.items()})
        keys, vectors = session.run(self.vectors.export())
        return {
            **values, "sizes": session.run([getattr(self, name).size() for name in tables]),
            "exported_keys": np.sort(keys), "exported_vectors": vectors[np.argsort(keys)]}


def same(left, right):
    return all(np.array_equal(left[name], right[name]) for name in left)


def run(cluster):
    tf.disable_v2_behavior()
    cluster.start("ps")
    server = tf.train.Server(cluster.spec, job_name="worker", task_index=0)
    vocabulary = cluster.scratch / "vocabulary.tsv"
    vocabulary.write_text("".join(f"{word}\t{100 + number}\n" for number, word in enumerate(WORDS)),
                          "utf-8")

    fetches = vocabularies(str(vocabulary))
    with tf.Session(server.target) as session:
        session.run(tf.tables_initializer())
        session.run(tf.tables_initializer())
    with tf.Session(server.target) as session:
        static = session.run(fetches)
    assert list(static["index"][:5]) == list(range(5)) and static["index"][5:].min() >= 5

    with tf.Graph().as_default(), tf.Session(server.target) as session:
        tables = Mutables()
        tables.fill(session, 1)
        filled = tables.read(session)
        written = tables.saver.save(session, str(cluster.scratch / "remote"))
        tables.fill(session, 2)
        assert not same(filled, tables.read(session))
        tables.saver.restore(session, written)
        assert same(filled, tables.read(session))

    with tf.Graph().as_default(), tf.Session() as local:
        tables = Mutables("/cpu:0", "/cpu:0")
        tables.saver.restore(local, written)
        assert same(filled, tables.read(local))
        tables.fill(local, 3)
        expected, written = tables.read(local), tables.saver.save(local,
                                                                  str(cluster.scratch / "local"))

    with tf.Graph().as_default(), tf.Session(server.target) as session:
        tables = Mutables("/job:ps/task:1", "/job:ps/task:0")
        tables.saver.restore(session, written)
        restored = tables.read(session)
        assert same(expected, restored)
    groups = {"static": static, "filled": filled, "restored": restored}
    return {
        f"{group}/{name}": value
        for group, values in groups.items() for name, value in values.items()}
