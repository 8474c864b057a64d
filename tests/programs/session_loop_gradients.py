"""Gradients of loops and conditionals that run on a parameter server, in both kinds of control
flow: the older uses stacks and tensor arrays, the newer lists and optionals."""

import tensorflow.compat.v1 as tf

JOBS = {"ps": 1, "worker": 1}
UNDER_TEST = ("ps",)
RTOL, ATOL = 1e-4, 1e-5


def recurrence(inputs, weights):
    def advance(state, row):
        mixed = tf.tanh(tf.tensordot(state, weights, 1) + row)
        return tf.cond(tf.reduce_sum(row) > 0, lambda: mixed * mixed, lambda: mixed + state)

    return tf.scan(advance, inputs, tf.zeros_like(inputs[0]))


def train(target):
    with tf.device("/job:ps/task:0"):
        weights = tf.get_variable("weights", [3, 3], use_resource=True)
        batch = tf.random.stateless_normal([2, 5, 3], [1, 2])
        states = tf.map_fn(lambda inputs: recurrence(inputs, weights), batch)
        runs = tf.TensorArray(tf.float32, 2, infer_shape=False).split(states[0], [2, 3])
        loss = tf.reduce_sum(states**2) + tf.reduce_sum(runs.read(1))
        gradient, = tf.gradients(loss, weights)
        section = tf.CriticalSection()
        update = section.execute(lambda: weights.assign_sub(0.01 * gradient, read_value=False))
        rows = tf.TensorArray(tf.float32, 2).unstack(states)
    # A list can cross to the worker, but a tensor array must be read where it is.
    with tf.device("/job:worker" if tf.control_flow_v2_enabled() else "/job:ps"):
        last = rows.read(1)
    with tf.Session(target) as session:
        session.run(weights.initializer)
        for _ in range(3):
            session.run(update)
        return session.run({"loss": loss, "gradient": gradient, "weights": weights, "last": last})


def run(cluster):
    tf.disable_eager_execution()
    cluster.start("ps")
    server = tf.train.Server(cluster.spec, job_name="worker", task_index=0)
    results = {}
    for kind, choose in [("v1", tf.disable_control_flow_v2), ("v2", tf.enable_control_flow_v2)]:
        choose()
        with tf.Graph().as_default():
            tf.set_random_seed(5)
            for name, value in train(server.target).items():
                results[f"{kind}_{name}"] = value
    return results
