"""A wide-and-deep click model whose embedding tables are partitioned over two parameter servers."""

import numpy as np
import tensorflow.compat.v1 as tf

JOBS = {"ps": 2, "worker": 1}
UNDER_TEST = ("ps", )
RTOL, ATOL = 1e-4, 1e-5
USERS, ITEMS, TAGS, CROSSES, BATCH = 101, 53, 37, 211, 128


def table(name, shape, shards, resource):
    return tf.get_variable(name, shape, initializer=tf.truncated_normal_initializer(stddev=0.1),
                           partitioner=tf.fixed_size_partitioner(shards), use_resource=resource)


def batch(random):
    """Popular ids repeat within a batch, and every example has one to three tags."""
    users, items = random.zipf(1.3, BATCH) % USERS, random.zipf(1.3, BATCH) % ITEMS
    places = [(row, column) for row in range(BATCH) for column in range(random.integers(1, 4))]
    tags = tf.SparseTensorValue(places, random.integers(TAGS, size=len(places)), (BATCH, 3))
    return users, items, tags, (users % 2 == 1) ^ (items % 5 == 2)


def run(cluster):
    tf.disable_v2_behavior()
    cluster.start("ps")
    server = tf.train.Server(cluster.spec, job_name="worker", task_index=0)

    tf.set_random_seed(2)
    with tf.device(
            tf.train.replica_device_setter(cluster=cluster.spec,
                                           worker_device="/job:worker/task:0")):
        users, items = tf.placeholder(tf.int64, [None]), tf.placeholder(tf.int32, [None])
        tags, clicks = tf.sparse_placeholder(tf.int64), tf.placeholder(tf.float32, [None])
        weights = tf.SparseTensor(tags.indices, 1 / tf.cast(tags.indices[:, 1] + 1, tf.float32),
                                  tags.dense_shape)
        with tf.variable_scope("adagrad"):
            user = tf.nn.embedding_lookup(table("users", [USERS, 8], 4, False), users,
                                          partition_strategy="mod")
            bag = tf.nn.embedding_lookup_sparse(table("tags", [TAGS, 4], 2, True), tags, weights,
                                                combiner="sqrtn")
        with tf.variable_scope("adam"):
            item = tf.nn.embedding_lookup(table("items", [ITEMS, 8], 3, True), items, "div",
                                          max_norm=0.5)
            topic = tf.nn.embedding_lookup_sparse(table("topics", [TAGS, 4], 2, False), tags, None,
                                                  combiner="mean")
            deep = tf.reshape(tf.concat([user, bag, item, topic], 1), [-1, 24])
            hidden = tf.nn.relu(deep @ tf.convert_to_tensor(table("hidden", [24, 16], 2, False)))
            logits = tf.squeeze(hidden @ tf.get_variable("output", [16, 1], use_resource=True), 1)
        with tf.variable_scope("ftrl"):
            crosses = (users * ITEMS + tf.cast(items, tf.int64)) % CROSSES
            logits += tf.nn.embedding_lookup(table("crosses", [CROSSES], 2, False), crosses)
            logits += tf.nn.embedding_lookup(table("item_bias", [ITEMS], 1, True), items)
        loss = tf.losses.sigmoid_cross_entropy(clicks, logits)

        variables = tf.trainable_variables()
        clipped, norm = tf.clip_by_global_norm(tf.gradients(loss, variables), 0.1)
        optimizers = {
            "adagrad": tf.train.AdagradOptimizer(0.5),
            "adam": tf.train.AdamOptimizer(0.02, epsilon=1e-4),
            "ftrl": tf.train.FtrlOptimizer(0.5, l1_regularization_strength=0.01)}
        updates = [
            optimizer.apply_gradients([(g, v) for g, v in zip(clipped, variables)
                                       if v.name.startswith(f"{scope}/")])
            for scope, optimizer in optimizers.items()]
        with tf.control_dependencies(updates):
            train = tf.assign_add(tf.train.get_or_create_global_step(), 1)

    def state():
        return session.run({v.op.name: v for v in tf.global_variables()})

    random = np.random.default_rng(0)
    with tf.Session(server.target) as session:
        session.run(tf.global_variables_initializer())
        initial = state()
        steps = [
            session.run([loss, norm, train], dict(zip((users, items, tags, clicks),
                                                      batch(random))))[:2] for _ in range(40)]
        final = state()
    losses, norms = np.transpose(steps)
    assert losses[-5:].mean() < 0.7 * losses[0] and norms.max() > 0.1
    assert 0.15 < np.abs(initial["adagrad/users/part_0"]).max() <= 0.2
    assert (final["ftrl/crosses/part_0"] == 0).any()
    return {
        "losses": losses, "norms": norms, **final,
        **{f"initial/{v.op.name}": initial[v.op.name]
           for v in variables}}
