"""A convolutional classifier with batch normalisation, trained under MonitoredTrainingSession with
regularisers, constraints, moving averages, a learning-rate schedule, metrics and summaries."""

import numpy as np
import tensorflow.compat.v1 as tf

JOBS = {"ps": 2, "worker": 1}
UNDER_TEST = ("ps",)
RTOL, ATOL = 2e-3, 2e-4
SIDE, CLASSES, BATCH, STEPS = 8, 4, 32, 30


def normalise(x, training):
    channels = [x.shape[-1]]
    scale = tf.get_variable("gamma", channels, initializer=tf.ones_initializer(),
                            constraint=lambda w: tf.clip_by_value(w, 0.5, 1.05))
    offset = tf.get_variable("beta", channels, initializer=tf.zeros_initializer())
    batch_moments = tf.nn.moments(x, [0, 1, 2])
    averages = tf.train.ExponentialMovingAverage(0.8, zero_debias=True)
    tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, averages.apply(batch_moments))
    moments = tf.cond(training, lambda: list(batch_moments),
                      lambda: [tf.identity(averages.average(m)) for m in batch_moments])
    return tf.nn.batch_normalization(x, *moments, offset, scale, 1e-3)


def block(x, filters, initializer, training):
    kernel = tf.get_variable("kernel", [3, 3, x.shape[-1], filters], initializer=initializer,
                             regularizer=lambda w: 0.01 * tf.norm(w, 1) + 0.1 * tf.norm(w))
    x = normalise(tf.nn.conv2d(x, kernel, 1, "SAME"), training)
    return tf.nn.max_pool2d(tf.nn.elu(x), 2, 2, "VALID")


def network(images, training):
    with tf.variable_scope("first"):
        x = block(images, 6, tf.variance_scaling_initializer(2.0), training)
    with tf.variable_scope("second", use_resource=True):
        x = block(x, 8, tf.orthogonal_initializer(), training)
    x = tf.nn.dropout(tf.reshape(x, [-1, 32]), rate=0.1 * tf.cast(training, tf.float32))
    weights = tf.get_variable("weights", [32, CLASSES], regularizer=tf.nn.l2_loss,
                              constraint=lambda w: tf.clip_by_norm(w, 1.5, axes=[0]))
    return tf.nn.xw_plus_b(x, weights, tf.Variable(tf.zeros([CLASSES]), name="bias"))


def batch(random):
    """The class is the quarter of the picture that is brighter."""
    labels = random.integers(CLASSES, size=BATCH)
    quarters = np.kron(np.eye(CLASSES)[labels].reshape(-1, 2, 2), np.ones([SIDE // 2] * 2))
    return (quarters + random.normal(size=quarters.shape))[..., None], labels


def measure(labels, logits):
    predicted, is_first = tf.argmax(logits, 1), tf.equal(labels, 0)
    first_chance = tf.nn.softmax(logits)[:, 0]
    return {
        "accuracy": tf.metrics.accuracy(labels, predicted),
        "auc": tf.metrics.auc(is_first, first_chance, num_thresholds=20),
        "iou": tf.metrics.mean_iou(labels, predicted, CLASSES),
        "per_class": tf.metrics.mean_per_class_accuracy(labels, predicted, CLASSES),
        "recall_at_2": tf.metrics.recall_at_k(labels, logits, 2),
        "sensitivity": tf.metrics.sensitivity_at_specificity(is_first, first_chance, 0.8),
        "error": tf.metrics.root_mean_squared_error(tf.cast(is_first, tf.float32), first_chance)}


def run(cluster):
    tf.disable_v2_behavior()
    cluster.start("ps")
    server = tf.train.Server(cluster.spec, job_name="worker", task_index=0)

    tf.set_random_seed(3)
    with tf.device(tf.train.replica_device_setter(cluster=cluster.spec,
                                                  worker_device="/job:worker/task:0")):
        step = tf.train.get_or_create_global_step()
        images = tf.placeholder(tf.float32, [None, SIDE, SIDE, 1])
        labels, training = tf.placeholder(tf.int64, [None]), tf.placeholder_with_default(True, [])
        logits = network(images, training)
        loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
        total = loss + 0.01 * tf.losses.get_regularization_loss()
        rate = (tf.train.cosine_decay_restarts(0.1, step, 12)
                * tf.train.piecewise_constant(step, [3, 20], [0.3, 1.0, 0.5]))
        with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
            optimizer = tf.train.MomentumOptimizer(rate, 0.8, use_nesterov=True)
            gradients = optimizer.compute_gradients(total, gate_gradients=optimizer.GATE_GRAPH)
            descend = optimizer.apply_gradients(gradients, step)
        smooth = tf.train.ExponentialMovingAverage(0.9).apply(tf.trainable_variables())
        metrics, count = zip(*(measured := measure(labels, logits)).values())
        for weights in tf.trainable_variables():
            with tf.colocate_with(weights):
                tf.summary.histogram(weights.op.name, weights)
                tf.summary.scalar(f"{weights.op.name}/zeros", tf.nn.zero_fraction(weights))
        tf.summary.scalar("rate", rate)

    random, folder = np.random.default_rng(0), str(cluster.scratch / "model")
    losses = []
    with tf.train.MonitoredTrainingSession(server.target, checkpoint_dir=folder,
                                           save_summaries_steps=10) as session:
        for _ in range(STEPS):
            feeds = dict(zip((images, labels), batch(random)))
            losses.append(session.run([loss, descend], feeds)[0])
            session.run(smooth, feeds)
        session.run(count, {**feeds, training: False})
        results = dict(zip(measured, session.run(metrics, feeds)))
    assert np.mean(losses[-5:]) < 0.5 * losses[0] and results["accuracy"] > 0.8
    saved = tf.train.load_checkpoint(folder)
    return {"losses": losses, **results,
            **{name: saved.get_tensor(name) for name in saved.get_variable_to_shape_map()}}
