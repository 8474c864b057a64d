"""A task under test is the master and the worker: control flow that spans tasks, partial runs, an
embedding model, and ops that a master must rewrite."""

import numpy as np
import tensorflow.compat.v1 as tf

import session_control_flow as flow

JOBS = {"ps": 2, "worker": 1}
UNDER_TEST = ("ps", "worker")
RTOL, ATOL = 1e-4, 1e-5


def embedding(session):
    random = np.random.default_rng(0)
    shards = [flow.on(ps, tf.Variable, random.normal(size=(20, 4)).astype(np.float32),
                      use_resource=ps == flow.PS0) for ps in (flow.PS0, flow.PS1)]
    left, right = tf.placeholder(tf.int32, [None]), tf.placeholder(tf.int32, [None])
    logits = tf.reduce_sum(
        tf.nn.embedding_lookup(shards, left) * tf.nn.embedding_lookup(shards, right), axis=1)
    loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(
        labels=tf.cast((left + right) % 2, tf.float32), logits=logits))
    with tf.device(None):
        train = tf.train.AdagradOptimizer(0.5).minimize(loss)
    session.run(tf.global_variables_initializer())
    losses = [session.run([loss, train], {left: pair[0], right: pair[1]})[0]
              for pair in random.integers(40, size=(30, 2, 64))]
    assert losses[-1] < losses[0]
    return np.append(losses, session.run(shards))


def rewritten(session):
    rows = [flow.on(ps, tf.constant, [1.0, scale]) for ps, scale in ((flow.PS0, 2), (flow.PS1, 3))]
    total = tf.raw_ops.AccumulateNV2(inputs=rows, shape=[2])
    return np.append(*session.run([total, tf.parallel_stack(rows)]))


def run(cluster):
    tf.disable_v2_behavior()
    cluster.start("ps", "worker")
    target = f"grpc://{cluster.spec['worker'][0]}"
    results = flow.play_all(target)
    for program in (embedding, rewritten):
        results |= flow.play(target, "v2", program)
    return results
