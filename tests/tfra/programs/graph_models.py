"""Graph mode: several kinds of model, with a trainer as the master and then with a server."""

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow_recommenders_addons import dynamic_embedding as de

import tfra
from common import devices, in_order

JOBS = {"ps": 2, "worker": 1}
UNDER_TEST = ("ps",)
RTOL, ATOL = 1e-4, 1e-5
IDS = np.random.default_rng(0).integers(-2**62, 2**62, 120)


def table_of(name, **options):
    return de.get_variable(name, **{"dim": 8, "devices": devices("ps", 2), "initializer": 0.1,
                                    **options})


def train(session, rows, optimizer, feed):
    loss = tf.reduce_mean(tf.square(tf.reduce_sum(rows, -1) - tf.cast(tf.size(rows), "float") % 3))
    step = de.DynamicEmbeddingOptimizer(optimizer).minimize(loss)
    session.run(tf.global_variables_initializer())
    batches = np.random.default_rng(1).choice(IDS, (8, 40))
    return [session.run([loss, step], feed(batch))[0] for batch in batches]


def deltas(session):
    """With bp_v2 a trainer adds its change to a row, by Accum."""
    ids, table = tf.placeholder(tf.int64, [None]), table_of("deltas", bp_v2=True)
    rows = de.embedding_lookup_unique(table, ids, name="rows")
    return table, train(session, rows, tf.train.AdagradOptimizer(0.1), lambda batch: {ids: batch})


def words(session):
    ids, table = tf.placeholder(tf.string, [None]), table_of("words", key_dtype=tf.string)
    rows = de.embedding_lookup_unique(table, ids, name="rows")
    return table, train(session, rows, tf.train.FtrlOptimizer(0.1),
                        lambda batch: {ids: [f"żółw {id}" * (id % 3) for id in batch]})


def bags(session):
    ids, table = tf.sparse_placeholder(tf.int64, [None, None]), table_of("bags", dim=5)
    rows = de.safe_embedding_lookup_sparse(table, ids, combiner="sqrtn", default_id=7, name="rows")
    places = [[at // 4 * 2, at % 4] for at in range(40)]  # Every other bag is empty.
    return table, train(session, rows, tf.train.MomentumOptimizer(0.1, 0.9),
                        lambda batch: {ids: (places, batch, [20, 4])})


def restricted(session, policy):
    ids, table = tf.placeholder(tf.int64, [None]), table_of("few", restrict_policy=policy)
    rows = de.embedding_lookup(table, ids, name="rows")
    # Id n comes in the first n steps, so that there are no ties to be broken by the table's order.
    counts = iter(range(8))
    losses = train(session, rows, tf.train.AdamOptimizer(0.1),
                   lambda _: {ids: np.arange(next(counts), 8)})
    session.run(table.restrict(4, trigger=4))
    assert session.run(table.size()) == 4
    return table, losses


def frequent(session):
    return restricted(session, de.FrequencyRestrictPolicy)


def recent(session):
    """Which rows stay depends on the clock."""
    table, losses = restricted(session, de.TimestampRestrictPolicy)
    session.run(table.clear())
    return table, losses


def every_dtype(session):
    results = {}
    for key, value in ((key, value) for key in tfra.DTYPES for value in tfra.DTYPES[key]):
        def tensor(numbers, dtype):
            return tf.as_string(numbers) if dtype == "string" else tf.cast(numbers, dtype)

        name, keys = f"{key}_{value}", tensor(tf.range(10), key)
        rows = tensor(tf.reshape(tf.range(30) % 7 * 20, [10, 3]), value)
        with tf.device(devices("ps", 1)[0]):
            table = de.CuckooHashTable(tf.as_dtype(key), tf.as_dtype(value), rows[1], name,
                                       device=devices("ps", 1)[0])
        session.run(table.insert(keys[:6], rows[:6]))
        session.run(table.remove(keys[:1]))
        if value != "string":
            session.run(table.accum(keys[4:8], rows[:4], tf.constant([True, False] * 2)))
        found, exists = session.run(table.lookup(tf.reshape(keys, [2, 5]), return_exists=True))
        if value == "bfloat16":
            found = found.astype(np.float32)
        results |= {name: found, f"{name}.exists": exists}
    return results


def run(cluster):
    tf.disable_eager_execution()
    cluster.start("ps", "worker")
    results = {}
    for master in "worker", "ps":
        target = "grpc://" + cluster.spec[master][0]
        for model in deltas, words, bags, frequent, recent, every_dtype:
            name = f"{master}.{model.__name__}"
            with (tf.Graph().as_default(), tf.container(name.replace("_", "")),
                  tf.device("/job:worker/task:0"), tf.Session(target) as session):
                if model is every_dtype:
                    results |= {f"{name}.{key}": value for key, value in model(session).items()}
                    continue
                table, results[name] = model(session)
                results |= in_order(name, *session.run(table.export()))
    return results
