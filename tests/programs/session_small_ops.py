"""An empty string constant with a fill value, the set ops, and the metrics made of them."""

import numpy as np
import tensorflow.compat.v1 as tf

JOBS = {"ps": 1, "worker": 1}
UNDER_TEST = ("ps",)
RANDOM = np.random.default_rng(0)
WORDS = np.array([[b"a", b"b", b"", b"d"], [b"d", b"d", b"e", b"a"]], object)
LABELS, OTHERS = RANDOM.integers(0, 8, (2, 6, 3))
SCORES = RANDOM.random((6, 8), np.float32)


def sparse(dense):
    """Without the zeros."""
    where = tf.where(tf.not_equal(dense, 0))
    return tf.SparseTensor(where, tf.gather_nd(dense, where), tf.shape(dense, out_type=tf.int64))


def empty_fill(feed):
    """A stock master would drop the fill value, so the ps is the master."""
    return tf.concat([tf.zeros([0, 4], tf.string), feed(WORDS)], 0)


CASES = {
    "empty_fill": empty_fill,
    "dense_dense": lambda feed: tf.sets.intersection(feed(LABELS), feed(OTHERS)),
    "dense_sparse": lambda feed: tf.sets.difference(feed(LABELS), sparse(feed(OTHERS))),
    "sparse_sparse": lambda feed: tf.sets.union(sparse(feed(LABELS)), sparse(feed(OTHERS))),
    "strings": lambda feed: tf.sets.intersection(feed(WORDS), feed(WORDS[::-1])),
    "size": lambda feed: tf.sets.size(sparse(feed(LABELS))),
    "precision_at_k": lambda feed: tf.metrics.precision_at_k(feed(LABELS), feed(SCORES), 3)[1],
    "recall_at_k": lambda feed: tf.metrics.recall_at_k(sparse(feed(LABELS)), feed(SCORES), 3)[1],
    "average_precision_at_k": lambda feed: tf.metrics.average_precision_at_k(
        feed(LABELS), feed(SCORES), 3
    )[1],
}


def outcome(target, build):
    feeds = {}

    def feed(value):
        placeholder = tf.placeholder(tf.as_dtype(value.dtype), value.shape)
        feeds[placeholder] = value
        return placeholder

    with tf.Graph().as_default(), tf.device("/job:ps/task:0"):
        fetch = build(feed)
        with tf.Session(target, config=tf.ConfigProto(isolate_session_state=True)) as session:
            session.run(tf.local_variables_initializer())
            return session.run(fetch, feeds)


def run(cluster):
    tf.disable_v2_behavior()
    cluster.start("ps")
    server = tf.train.Server(cluster.spec, job_name="worker", task_index=0)
    results, errors = {}, []
    for name, build in CASES.items():
        target = "grpc://" + cluster.spec["ps"][0] if build is empty_fill else server.target
        try:
            results.update(
                {
                    f"{name}/{i}": part
                    for i, part in enumerate(tf.nest.flatten(outcome(target, build)))
                }
            )
        except tf.errors.OpError as error:
            errors.append(
                f"{name}: {error.message:.300}"
            )
    assert not errors, "\n" + "\n".join(errors)
    return results
