"""A recurrent network that tells whether a line of text has more a's than b's. Lines wait in a
queue on a parameter server, and are padded into batches by another."""

import numpy as np
import tensorflow.compat.v1 as tf

JOBS = {"ps": 2, "worker": 1}
UNDER_TEST = ("ps",)
RTOL, ATOL = 2e-3, 2e-4
LETTERS, UNITS, BATCH, STEPS = "abcd", 8, 8, 25


def records(random):
    texts = ["".join(random.choice(list(LETTERS), random.integers(2, 9))) for _ in range(BATCH)]
    return [f"{text},{int(text.count('a') > text.count('b'))}" for text in texts]


def pipeline(lines):
    """The ops that take in `lines` and parse one of them, and a batch."""
    raw = tf.FIFOQueue(BATCH, tf.string, [[]], shared_name="lines")
    parsed = tf.PaddingFIFOQueue(BATCH, [tf.int64, tf.int32, tf.float32], [[None], [], []],
                                 shared_name="examples")
    text, label = tf.decode_csv(raw.dequeue(), [[""], [0.0]])
    table = tf.lookup.StaticVocabularyTable(
        tf.lookup.KeyValueTensorInitializer(list(LETTERS[:3]), tf.range(3, dtype=tf.int64)), 1)
    ids = table.lookup(tf.strings.bytes_split(text))
    return (raw.enqueue_many([lines]), parsed.enqueue([ids, tf.size(ids), label]),
            parsed.dequeue_many(BATCH))


def gated_recurrence(inputs, lengths):
    """The last state of a GRU, which stops for each sequence at its length."""
    entry = tf.get_variable("entry", [inputs.shape[-1], 3 * UNITS])
    feedback = tf.get_variable("feedback", [UNITS, 3 * UNITS],
                               initializer=tf.orthogonal_initializer())
    bias = tf.get_variable("bias", [3 * UNITS], initializer=tf.constant_initializer(0.1))
    rows = tf.TensorArray(tf.float32, tf.shape(inputs)[1]).unstack(tf.transpose(inputs, [1, 0, 2]))

    def advance(time, state):
        new, old = tf.split(rows.read(time) @ entry + bias, 3, 1), tf.split(state @ feedback, 3, 1)
        keep, reset = tf.sigmoid(new[0] + old[0]), tf.sigmoid(new[1] + old[1])
        mixed = keep * state + (1 - keep) * tf.tanh(new[2] + reset * old[2])
        return time + 1, tf.where(time < lengths, mixed, state)

    return tf.while_loop(lambda time, _: time < tf.reduce_max(lengths), advance,
                         [0, tf.zeros([BATCH, UNITS])])[1]


def run(cluster):
    tf.disable_v2_behavior()
    cluster.start("ps")
    server = tf.train.Server(cluster.spec, job_name="worker", task_index=0)

    tf.set_random_seed(6)
    lines = tf.placeholder(tf.string, [None])
    with tf.device("/job:ps/task:0"):
        take_in, parse, (ids, lengths, labels) = pipeline(lines)
    with tf.device(tf.train.replica_device_setter(cluster=cluster.spec,
                                                  worker_device="/job:worker/task:0")):
        inputs = tf.nn.embedding_lookup(tf.get_variable("letters", [len(LETTERS), 5]), ids)
        with tf.variable_scope("forward"):
            forward = gated_recurrence(inputs, lengths)
        with tf.variable_scope("backward"):
            backward = gated_recurrence(tf.reverse_sequence(inputs, lengths, 1), lengths)
        logits = tf.linalg.matvec(tf.concat([forward, backward], 1),
                                  tf.get_variable("output", [2 * UNITS]))
        loss = tf.losses.sigmoid_cross_entropy(labels, logits)
        step, variables = tf.train.get_or_create_global_step(), tf.trainable_variables()
        clipped, norm = tf.clip_by_global_norm(tf.gradients(loss, variables), 0.5)
        optimizer = tf.train.AdamOptimizer(tf.train.polynomial_decay(0.05, step, STEPS, 0.01),
                                           epsilon=1e-4)
        train = optimizer.apply_gradients(zip(clipped, variables), step)

    random, history = np.random.default_rng(0), []
    with tf.Session(server.target) as session:
        session.run([tf.global_variables_initializer(), tf.tables_initializer()])
        for _ in range(STEPS):
            session.run(take_in, {lines: records(random)})
            for _ in range(BATCH):
                session.run(parse)
            history.append(session.run([loss, norm, train])[:2])
        losses, norms = np.transpose(history)
        assert losses[-5:].mean() < 0.6 * losses[0] and norms.max() > 0.5
        return {"losses": losses, "norms": norms,
                **session.run({v.op.name: v for v in tf.global_variables()})}
