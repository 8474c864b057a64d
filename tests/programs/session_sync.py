"""Two workers train in lockstep with SyncReplicasOptimizer, then sign off
through shutdown queues."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tensorflow.compat.v1 as tf

JOBS = {"ps": 2, "worker": 2}
UNDER_TEST = ("ps", )
STEPS = 15


def shutdown_queues():
    queues = []
    for task in range(JOBS["ps"]):
        with tf.device(f"/job:ps/task:{task}"):
            queues.append(
                tf.FIFOQueue(JOBS["worker"], tf.int32, shapes=[()], shared_name=f"done{task}"))
    return queues


class Worker:
    def __init__(self, cluster, index):
        self.server = tf.train.Server(cluster.spec, job_name="worker", task_index=index)
        self.random = np.random.default_rng(index)
        placement = tf.train.replica_device_setter(cluster=cluster.spec,
                                                   worker_device=f"/job:worker/task:{index}")
        with tf.Graph().as_default(), tf.device(placement):
            tf.set_random_seed(3)
            self.ids = tf.placeholder(tf.int64, [None])
            table = tf.get_variable("table", [20, 4], partitioner=tf.fixed_size_partitioner(2))
            hidden = tf.nn.embedding_lookup(table, self.ids) @ tf.get_variable(
                "weights", [4, 1], use_resource=True)
            self.loss = tf.losses.mean_squared_error(self.ids % 3,
                                                     hidden[:, 0] + tf.get_variable("bias", []))
            optimizer = tf.train.SyncReplicasOptimizer(tf.train.AdagradOptimizer(0.5),
                                                       replicas_to_aggregate=2)
            self.train = optimizer.minimize(self.loss, tf.train.get_or_create_global_step())
            self.state = {v.op.name: v for v in tf.global_variables() + tf.local_variables()}
            self.sign_off = [queue.enqueue(index) for queue in shutdown_queues()]
            config = tf.ConfigProto(device_filters=["/job:ps", f"/job:worker/task:{index}"])
            hook = optimizer.make_session_run_hook(is_chief=index == 0, num_tokens=0)
            self.session = tf.train.MonitoredTrainingSession(self.server.target,
                                                             is_chief=index == 0, hooks=[hook],
                                                             config=config,
                                                             stop_grace_period_secs=0)

    def step(self):
        return self.session.run([self.loss, self.train],
                                {self.ids: self.random.integers(20, size=32)})[0]


def await_sign_offs(target):
    with tf.Graph().as_default(), tf.Session(target) as session:
        return np.sort(
            session.run([queue.dequeue_many(JOBS["worker"]) for queue in shutdown_queues()]))


def run(cluster):
    tf.disable_v2_behavior()
    cluster.start("ps")
    chief, other = workers = [Worker(cluster, index) for index in range(JOBS["worker"])]
    pool = ThreadPoolExecutor(3)
    signed_off = pool.submit(await_sign_offs, chief.server.target)

    losses = np.array([list(pool.map(Worker.step, workers)) for _ in range(STEPS)])
    state = other.session.run(other.state)
    assert state["global_step"] == STEPS and losses[-1].mean() < losses[0].mean() / 4

    for worker in (other, chief):
        assert not signed_off.done()
        worker.session.run(worker.sign_off)
        worker.session.close()
    return {"losses": losses, "signed_off": signed_off.result(30), **state}
