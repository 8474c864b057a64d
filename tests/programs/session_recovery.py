"""A parameter server is killed and restarted during training, which resumes
from the last checkpoint."""

import contextlib

import numpy as np
import tensorflow.compat.v1 as tf

JOBS = {"ps": 2, "worker": 1}
UNDER_TEST = ("ps", )
CRASHES = {14: 1, 28: 0}  # After this many runs, this parameter server dies.


class CountSessions(tf.train.SessionRunHook):
    count = 0

    def after_create_session(self, session, coord):
        self.count += 1


def run(cluster):
    tf.disable_v2_behavior()
    cluster.start("ps")
    server = tf.train.Server(cluster.spec, job_name="worker", task_index=0)

    tf.set_random_seed(4)
    with tf.device(
            tf.train.replica_device_setter(cluster=cluster.spec,
                                           worker_device="/job:worker/task:0")):
        step = tf.train.get_or_create_global_step()
        now = tf.cast(step, tf.int32)
        ids = (tf.range(32) * 7 + now * 13) % 50
        table = tf.get_variable("table", [50, 4], partitioner=tf.fixed_size_partitioner(2))
        scores = tf.nn.embedding_lookup(table, ids) @ tf.get_variable("weights", [4, 1],
                                                                      use_resource=True)
        loss = tf.losses.mean_squared_error(ids % 3, scores[:, 0])
        train = tf.train.MomentumOptimizer(0.2, 0.8).minimize(loss, step)
    state, scaffold = {v.op.name: v for v in tf.global_variables()}, tf.train.Scaffold()

    sessions, steps, losses = CountSessions(), [], []

    def job():
        with tf.train.MonitoredTrainingSession(server.target,
                                               checkpoint_dir=str(cluster.scratch / "model"),
                                               hooks=[sessions], save_checkpoint_steps=10,
                                               save_summaries_steps=None, log_step_count_steps=None,
                                               scaffold=scaffold) as session:
            while 29 not in steps:
                number, value, _ = session.run([now, loss, train])
                steps.append(int(number))
                losses.append(value)
                if len(steps) in CRASHES:
                    cluster.restart("ps", CRASHES[len(steps)])
            return session.run(state)

    # Now and then the master reports a crash as a cancellation, from which the session does not
    # recover by itself.
    for _ in range(len(CRASHES) + 1):
        with contextlib.suppress(tf.errors.CancelledError):
            values = job()
            break

    assert steps == [*range(14), *range(10, 24), *range(20, 30)] and sessions.count >= 3, steps
    assert np.allclose(losses[10:14], losses[14:18]) and losses[-1] < losses[0] / 2
    return {"steps": steps, "losses": losses, **values}
