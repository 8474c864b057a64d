"""Every v1 optimizer on dense and sparse gradients, ref and resource variables,
in two precisions."""

import numpy as np
import tensorflow.compat.v1 as tf

JOBS = {"ps": 1, "worker": 1}
UNDER_TEST = ("ps", )
ROWS = [4, 1, 4, 0, 4]
PENALTIES = {"l1_regularization_strength": 0.01, "l2_regularization_strength": 0.02}


def optimizers(step, dtype):
    train = tf.train
    typed = {name: tf.constant(value, dtype) for name, value in PENALTIES.items()}
    return {
        "sgd": train.GradientDescentOptimizer(
            train.exponential_decay(0.1, step, 3, 0.5, staircase=True)),
        "momentum": train.MomentumOptimizer(train.polynomial_decay(0.03, step, 6, power=2.0), 0.6),
        "nesterov": train.MomentumOptimizer(
            train.piecewise_constant(step, [2, 5], [0.03, 0.02, 0.01]), 0.6, use_nesterov=True),
        "adagrad": train.AdagradOptimizer(train.inverse_time_decay(0.3, step, 2, 0.5),
                                          use_locking=True),
        "adagrad_da": train.AdagradDAOptimizer(0.3, step, **PENALTIES),
        "adadelta": train.AdadeltaOptimizer(1.0, epsilon=1e-3),
        "adam": train.AdamOptimizer(train.cosine_decay(0.1, step, 10)),
        "ftrl": train.FtrlOptimizer(0.3, **PENALTIES),
        "ftrl_shrinkage": train.FtrlOptimizer(0.3, -0.3, l2_shrinkage_regularization_strength=0.05,
                                              beta=0.1, **PENALTIES),
        "rmsprop": train.RMSPropOptimizer(train.natural_exp_decay(0.05, step, 4, 0.5),
                                          momentum=0.3),
        "rmsprop_centered": train.RMSPropOptimizer(0.05, momentum=0.3, centered=True),
        "proximal_sgd": train.ProximalGradientDescentOptimizer(tf.constant(0.05, dtype), **typed),
        "proximal_adagrad": train.ProximalAdagradOptimizer(tf.constant(0.3, dtype), **typed), }


def run(cluster):
    tf.disable_v2_behavior()
    cluster.start("ps")
    server = tf.train.Server(cluster.spec, job_name="worker", task_index=0)
    random = np.random.default_rng(0)
    start, target = random.normal(size=(6, 3)) / 4, random.normal(size=(6, 3))

    with tf.device(
            tf.train.replica_device_setter(cluster=cluster.spec,
                                           worker_device="/job:worker/task:0")):
        step = tf.train.get_or_create_global_step()
        updates = []
        for dtype, index_dtype in [("float32", "int32"), ("float64", "int64")]:
            rows, wanted = tf.constant(ROWS, index_dtype), tf.constant(target, dtype)
            for name, optimizer in optimizers(step, dtype).items():
                pairs = []
                for kind, resource in [("ref", False), ("resource", True)]:
                    dense, sparse = (tf.Variable(start.astype(dtype),
                                                 name=f"{name}_{form}_{kind}_{dtype}",
                                                 use_resource=resource)
                                     for form in ("dense", "sparse"))
                    slices = tf.IndexedSlices(
                        tf.gather(sparse, rows) - target[ROWS], rows, tf.constant([6, 3]))
                    pairs += [(dense - wanted, dense), (slices, sparse)]
                updates.append(optimizer.apply_gradients(pairs))
        advance = tf.assign_add(step, 1)
        averaged = [v for v in tf.trainable_variables() if v.name.startswith("adam_dense")]
        size = tf.reduce_sum(tf.square(averaged[0]), name="size")
        averages = [
            tf.train.ExponentialMovingAverage(0.9, num_updates=step).apply(averaged),
            tf.train.ExponentialMovingAverage(0.8, zero_debias=True).apply([size])]

    with tf.Session(server.target) as session:
        session.run(tf.global_variables_initializer())
        for _ in range(8):
            for phase in (advance, updates, averages):
                session.run(phase)
        values = session.run({v.op.name: v for v in tf.global_variables()})
    for variable in tf.trainable_variables():
        name, value = variable.op.name, values[variable.op.name]
        assert np.linalg.norm((value - target)[ROWS]) < np.linalg.norm((start - target)[ROWS]), name
        assert "sparse" not in name or np.array_equal(value[5], start[5].astype(value.dtype)), name
    return values
