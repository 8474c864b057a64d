"""A Wasserstein GAN on points in the plane. The critic's weights are held to a spectral norm of
one, the two players have an optimizer each, and the generator's loss is scaled dynamically."""

import numpy as np
import tensorflow.compat.v1 as tf

JOBS = {"ps": 2, "worker": 1}
UNDER_TEST = ("ps",)
RTOL, ATOL = 2e-3, 2e-4
BATCH, CENTRE = 64, [2.0, -1.0]


def spectral_norm_one(weights):
    return weights / tf.maximum(1.0, tf.svd(weights, compute_uv=False)[0])


def layers(name, x, widths, **options):
    for number, width in enumerate(widths):
        with tf.variable_scope(f"{name}/{number}", reuse=tf.AUTO_REUSE, use_resource=True):
            x = tf.nn.softplus(x) if number else x
            x = tf.nn.bias_add(x @ tf.get_variable("weights", [x.shape[1], width], **options),
                               tf.get_variable("bias", [width], initializer=tf.zeros_initializer()))
    return x


def critic(points):
    return tf.reduce_mean(layers("critic", points, [8, 1], constraint=spectral_norm_one,
                                 initializer=tf.initializers.lecun_normal()))


def run(cluster):
    tf.disable_v2_behavior()
    cluster.start("ps")
    server = tf.train.Server(cluster.spec, job_name="worker", task_index=0)

    tf.set_random_seed(7)
    with tf.device(tf.train.replica_device_setter(cluster=cluster.spec,
                                                  worker_device="/job:worker/task:0")):
        real = tf.random.normal([BATCH, 2], CENTRE, 0.5)
        fake = layers("generator", tf.random.uniform([BATCH, 3], -1, 1), [8, 2],
                      initializer=tf.uniform_unit_scaling_initializer())
        distance = critic(real) - critic(fake)
        step = tf.train.get_or_create_global_step()
        criticise = tf.train.RMSPropOptimizer(0.05, centered=True, epsilon=1e-3).minimize(
            -distance, var_list=tf.trainable_variables("critic"))
        scaled = tf.mixed_precision.MixedPrecisionLossScaleOptimizer(
            tf.train.AdadeltaOptimizer(tf.train.inverse_time_decay(2.0, step, 10, 0.5), 0.9, 1e-4),
            tf.mixed_precision.DynamicLossScale(2**10, increment_period=8))
        generate = scaled.minimize(distance, step, tf.trainable_variables("generator"))

    with tf.Session(server.target) as session:
        session.run(tf.global_variables_initializer())
        misses = []
        for _ in range(25):
            session.run(criticise)
            session.run(generate)
            misses.append(np.linalg.norm(session.run(fake).mean(0) - CENTRE))
        final = session.run({v.op.name: v for v in tf.global_variables()})
    assert min(misses) < 0.5 * misses[0]
    assert 0.9 < np.linalg.norm(final["critic/0/weights"], 2) < 1.001
    return {"misses": misses, **final}
