"""Learns users' ratings of items, with every variable on the parameter servers.

This is ordinary TensorFlow: nothing here knows that those servers are tensorworkerd. TF_CONFIG
names the cluster and this worker; `run`, in this folder, sets it and starts the daemon.
"""

import json
import os

import numpy as np
import tensorflow.compat.v1 as tf

USERS, ITEMS, WIDTH = 200, 100, 8
STEPS, BATCH = 300, 256


def main() -> None:
    tf.logging.set_verbosity(tf.logging.ERROR)
    tf.disable_eager_execution()
    config = json.loads(os.environ["TF_CONFIG"])
    cluster, index = tf.train.ClusterSpec(config["cluster"]), config["task"]["index"]
    server = tf.train.Server(cluster, job_name="worker", task_index=index)

    tf.set_random_seed(1)
    with tf.device(tf.train.replica_device_setter(cluster=cluster,
                                                  worker_device=f"/job:worker/task:{index}")):
        users, items = tf.placeholder(tf.int64, [None]), tf.placeholder(tf.int64, [None])
        ratings = tf.placeholder(tf.float32, [None])
        tastes = tf.nn.embedding_lookup(tf.get_variable("tastes", [USERS, WIDTH]), users)
        traits = tf.nn.embedding_lookup(tf.get_variable("traits", [ITEMS, WIDTH]), items)
        predicted = tf.reduce_sum(tastes * traits, axis=1) + tf.get_variable("mean", [])
        loss = tf.losses.mean_squared_error(ratings, predicted)
        train = tf.train.AdagradOptimizer(1.0).minimize(loss)

    random = np.random.default_rng(0)
    true_ratings = 3 + random.normal(size=(USERS, 3)) @ random.normal(size=(3, ITEMS)) / 2
    with tf.Session(server.target) as session:
        session.run(tf.global_variables_initializer())
        for step in range(STEPS + 1):
            who, what = random.integers(USERS, size=BATCH), random.integers(ITEMS, size=BATCH)
            batch = {users: who, items: what, ratings: true_ratings[who, what]}
            value, _ = session.run([loss, train], batch)
            if step % 50 == 0:
                print(f"step {step:3}  loss {value:.4f}", flush=True)


if __name__ == "__main__":
    main()
