"""A block of self-attention that learns to reverse sequences. It is then trained on under a larger
vocabulary, warm-started from the first checkpoint, with gradients summed over several batches."""

import tensorflow.compat.v1 as tf

JOBS = {"ps": 2, "worker": 1}
UNDER_TEST = ("ps",)
RTOL, ATOL = 2e-3, 2e-4
LENGTH, HEADS, WIDTH = 3, 2, 8


def model(tokens, words):
    table = tf.get_variable("words", [words, WIDTH], partitioner=tf.fixed_size_partitioner(2))
    angles = tf.range(LENGTH, dtype=tf.float32)[:, None] * 2 / 2**tf.range(WIDTH / 2)
    places = tf.get_variable("places", initializer=tf.concat([tf.sin(angles), tf.cos(angles)], 1))
    x = tf.nn.embedding_lookup(table, tokens, "div") + places
    query, key, value = tf.unstack(tf.einsum("btw,pwhd->pbhtd", x, tf.get_variable(
        "projections", [3, WIDTH, HEADS, WIDTH], initializer=tf.random_normal_initializer(0, 0.3))))
    heard = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) / WIDTH**0.5) @ value
    x += tf.reduce_sum(heard, 1)
    mean, variance = tf.nn.moments(x, [2], keep_dims=True)
    x = (x - mean) * tf.rsqrt(variance + 1e-5) * tf.Variable(tf.ones([WIDTH]), name="gain")
    return tf.tensordot(x, tf.transpose(table), 1)


def accumulating(optimizer, loss):
    """An op that adds a batch's gradients up, and one that applies and clears the sums."""
    gradients, variables = zip(*optimizer.compute_gradients(loss))
    sums = [tf.Variable(tf.zeros_like(v.initialized_value()), False) for v in variables]
    add = [total.assign_add(tf.convert_to_tensor(part)) for total, part in zip(sums, gradients)]
    with tf.control_dependencies([optimizer.apply_gradients(zip(sums, variables))]):
        return add, [total.assign(tf.zeros_like(total)) for total in sums]


def train(cluster, target, name, words, updates, before=None):
    vocabulary = cluster.scratch / f"{name}.txt"
    vocabulary.write_text("\n".join(words))
    tf.set_random_seed(8)
    with tf.device(tf.train.replica_device_setter(cluster=cluster.spec,
                                                  worker_device="/job:worker/task:0")):
        tokens = tf.random.uniform([32, LENGTH], 0, len(words), tf.int32)
        answers = tf.reshape(tf.one_hot(tokens[:, ::-1], len(words)), [-1, len(words)])
        loss = tf.losses.softmax_cross_entropy(
            answers, tf.reshape(model(tokens, len(words)), answers.shape), label_smoothing=0.05)
        add, apply = accumulating(tf.train.AdamOptimizer(0.06, epsilon=1e-3), loss)
    if before:
        old = cluster.scratch / before
        change = tf.train.VocabInfo(str(vocabulary), len(words), 0, f"{old}.txt",
                                    backup_initializer=tf.truncated_normal_initializer(0, 0.1))
        tf.train.warm_start(str(old), var_name_to_vocab_info={"words": change})
    with tf.Session(target) as session:
        session.run(tf.global_variables_initializer())
        losses = []
        for _ in range(updates):
            losses += [session.run([loss, add])[0] for _ in range(2)]
            session.run(apply)
        tf.train.Saver(sharded=True).save(session, str(cluster.scratch / name),
                                          write_meta_graph=False)
        return losses, session.run({v.op.name: v for v in tf.trainable_variables()})


def run(cluster):
    tf.disable_v2_behavior()
    cluster.start("ps")
    server = tf.train.Server(cluster.spec, job_name="worker", task_index=0)
    with tf.Graph().as_default():
        first, _ = train(cluster, server.target, "first", "abcde", 20)
    tf.Session.reset(server.target)
    with tf.Graph().as_default():
        second, final = train(cluster, server.target, "second", "edxcba", 5, before="first")
    assert first[-1] < 0.6 * first[0] and second[0] < 0.8 * first[0]
    return {"first": first, "second": second, **final}
