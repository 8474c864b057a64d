"""Q-learning in a corridor, with a target network and a prioritised replay buffer that lives, and
is sampled, on a parameter server."""

import numpy as np
import tensorflow.compat.v1 as tf

JOBS = {"ps": 2, "worker": 1}
UNDER_TEST = ("ps",)
RTOL, ATOL = 1e-3, 1e-4
CELLS, CAPACITY, BATCH = 5, 64, 16


class Replay:
    """Each row is a cell, an action and the next cell."""

    def __init__(self):
        self.rows = tf.Variable(tf.zeros([CAPACITY, 3], tf.int32), False, name="rows")
        self.priorities = tf.Variable(tf.zeros([CAPACITY]), False, name="priorities",
                                      use_resource=True)
        self.added = tf.Variable(0, False, name="added")

    def add(self, rows):
        places = (self.added + tf.range(tf.shape(rows)[0])) % CAPACITY
        writes = [tf.scatter_update(self.rows, places, rows),
                  tf.scatter_nd_update(self.priorities, places[:, None],
                                       tf.ones_like(places, tf.float32))]
        with tf.control_dependencies(writes):
            return self.added.assign_add(tf.shape(rows)[0])

    def sample(self):
        """Places in proportion to their priorities, and weights that undo that."""
        bounds = tf.cumsum(self.priorities)
        strata = (tf.range(BATCH, dtype=tf.float32) + tf.random.uniform([BATCH])) / BATCH
        places = tf.minimum(tf.searchsorted(bounds, strata * bounds[-1]), CAPACITY - 1)
        weights = tf.gather(self.priorities, places)**-0.5
        return places, weights / tf.reduce_max(weights)


def action_values(name, cells):
    with tf.variable_scope(name, reuse=tf.AUTO_REUSE):
        x = tf.one_hot(cells, CELLS)
        advantages = x @ tf.get_variable("advantage", [CELLS, 2])
        value = x @ tf.get_variable("value", [CELLS, 1], initializer=tf.zeros_initializer())
    return value + advantages - tf.reduce_mean(advantages, 1, keepdims=True)


def run(cluster):
    tf.disable_v2_behavior()
    cluster.start("ps")
    server = tf.train.Server(cluster.spec, job_name="worker", task_index=0)

    tf.set_random_seed(9)
    moves = tf.placeholder(tf.int32, [None, 3])
    with tf.device("/job:ps/task:1"):
        replay = Replay()
        remember, (places, weights) = replay.add(moves), replay.sample()
    with tf.device(tf.train.replica_device_setter(cluster=cluster.spec,
                                                  worker_device="/job:worker/task:0")):
        cells, actions, following = tf.unstack(tf.gather(replay.rows, places), axis=1)
        taken = tf.gather(action_values("online", cells), actions, batch_dims=1)
        future = 0.8 * tf.reduce_max(action_values("target", following), 1)
        wanted = tf.where(tf.equal(following, CELLS - 1), tf.ones([BATCH]), future)
        loss = tf.losses.huber_loss(wanted, taken, weights)
        online, target = tf.trainable_variables("online"), tf.trainable_variables("target")
        learn = tf.train.ProximalAdagradOptimizer(0.7, l2_regularization_strength=1e-4).minimize(
            loss, var_list=online)
        surprise = tf.round(10 * tf.abs(wanted - taken)) + 1
        with tf.control_dependencies([learn]):
            reprioritise = tf.scatter_update(replay.priorities, places, surprise)
        follow = []
        for slow, fast in zip(target, online):
            with tf.colocate_with(slow):
                follow.append(slow.assign_sub(0.5 * (slow - fast)))
        policy = tf.argmax(action_values("online", tf.range(CELLS - 1)), 1)

    random, losses = np.random.default_rng(0), []
    with tf.Session(server.target) as session:
        session.run(tf.global_variables_initializer())
        for _ in range(60):
            cell, action = random.integers(CELLS - 1, size=6), random.integers(2, size=6)
            session.run(remember,
                        {moves: np.stack([cell, action, np.maximum(cell + 2 * action - 1, 0)], 1)})
            losses.append(session.run([loss, reprioritise.op])[0])
            session.run(follow)
        assert session.run(policy).all()
        return {"losses": losses, **session.run({v.op.name: v for v in tf.global_variables()})}
