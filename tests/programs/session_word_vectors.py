"""Word vectors learnt with sampled losses, from a centre word and the hashed features of its
sentence, and then searched for neighbours where they are stored."""

import numpy as np
import tensorflow.compat.v1 as tf

JOBS = {"ps": 2, "worker": 1}
UNDER_TEST = ("ps",)
RTOL, ATOL = 1e-3, 1e-4
WORDS, TOPICS, WIDTH, BATCH = 60, 6, 8, 48
VOCABULARY = [f"word{number}" for number in range(WORDS)]


def batch(random):
    """Words that occur together have one topic, which is their number modulo TOPICS."""
    topics = random.integers(TOPICS, size=(BATCH, 1))
    words = random.integers(WORDS // TOPICS, size=(BATCH, 5)) * TOPICS + topics
    sentences = [" ".join(VOCABULARY[word] for word in row[2:random.integers(2, 6)])
                 for row in words]
    return words[:, 0], words[:, 1:2], sentences


def sentence_vector(sentences):
    tokens = tf.string_split(sentences)
    features = {"tokens": tokens, "length": tf.strings.length(sentences)[:, None]}
    columns = tf.feature_column
    hashed = columns.categorical_column_with_hash_bucket("tokens", 97)
    listed = columns.categorical_column_with_vocabulary_list("tokens", VOCABULARY[:40],
                                                             num_oov_buckets=5)
    length = columns.bucketized_column(columns.numeric_column("length"), [1, 8, 15])
    crossed = columns.crossed_column(["tokens", length], 31)
    dense = columns.input_layer(features, [
        columns.embedding_column(hashed, 4, max_norm=1.0),
        *columns.shared_embedding_columns([listed], 4, combiner="sqrtn"),
        columns.embedding_column(crossed, 2, combiner="sum"), columns.indicator_column(length)])
    mixer = tf.get_variable("mixer", [14, WIDTH], initializer=tf.orthogonal_initializer(0.3))
    ids = tf.SparseTensor(tokens.indices, tf.string_to_hash_bucket_fast(tokens.values, 23) - 1,
                          tokens.dense_shape)
    bag = tf.nn.safe_embedding_lookup_sparse(
        tf.get_variable("bag", [23, WIDTH], partitioner=tf.fixed_size_partitioner(2)), ids,
        default_id=0)
    return dense @ mixer + bag


def run(cluster):
    tf.disable_v2_behavior()
    cluster.start("ps")
    server = tf.train.Server(cluster.spec, job_name="worker", task_index=0)

    tf.set_random_seed(4)
    with tf.device(tf.train.replica_device_setter(cluster=cluster.spec,
                                                  worker_device="/job:worker/task:0")):
        centres, contexts = tf.placeholder(tf.int64, [None]), tf.placeholder(tf.int64, [None, 1])
        sentences = tf.placeholder(tf.string, [None])
        vectors = tf.get_variable("vectors", [WORDS, WIDTH],
                                  initializer=tf.random_uniform_initializer(-0.3, 0.3))
        weights = tf.get_variable("weights", [WORDS, WIDTH],
                                  initializer=tf.initializers.he_normal(),
                                  partitioner=tf.min_max_variable_partitioner(2, 0, 64))
        biases = tf.get_variable("biases", [WORDS], initializer=tf.zeros_initializer())
        turn = tf.get_variable("turn", [WIDTH, WIDTH], initializer=tf.initializers.identity())
        hidden = tf.nn.embedding_lookup(vectors, centres) @ turn + sentence_vector(sentences)
        with tf.colocate_with(biases):
            frequent = tf.nn.fixed_unigram_candidate_sampler(
                contexts, 1, 10, True, WORDS, distortion=0.75, unigrams=list(range(WORDS, 0, -1)))
        softmax = tf.nn.sampled_softmax_loss(weights, biases, contexts, hidden, 12, WORDS,
                                             partition_strategy="div")
        contrast = tf.nn.nce_loss(weights, biases, contexts, hidden, 10, WORDS,
                                  sampled_values=frequent, partition_strategy="div")
        loss = tf.reduce_mean(softmax + 0.1 * contrast)
        optimizer = tf.train.AdagradOptimizer(0.5)
        train = optimizer.apply_gradients(
            optimizer.compute_gradients(loss, gate_gradients=optimizer.GATE_GRAPH,
                                        colocate_gradients_with_ops=True),
            tf.train.get_or_create_global_step())
        with tf.colocate_with(vectors):
            unit = tf.nn.l2_normalize(vectors, 1)
            nearness = tf.nn.top_k(tf.matmul(unit[:TOPICS], unit, transpose_b=True), 4).values

    random = np.random.default_rng(0)
    with tf.Session(server.target) as session:
        session.run([tf.global_variables_initializer(), tf.tables_initializer()])
        losses = [session.run([loss, train], dict(zip((centres, contexts, sentences),
                                                      batch(random))))[0] for _ in range(70)]
        assert np.mean(losses[-10:]) < 0.8 * np.mean(losses[:3])
        return {"losses": losses, "nearness": session.run(nearness),
                **session.run({v.op.name: v for v in tf.global_variables()})}
