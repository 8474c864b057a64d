"""A worker for TensorFlow 1.14: trains, saves, trains on, restores, and records what it saw.

    tensorflow_1_14.py CLUSTER_AS_JSON CHECKPOINT_PREFIX RESULT_FILE
"""

import json
import sys

import numpy as np
import tensorflow as tf

IDS, BATCH = 60, 64


def model(ids, labels):
    """Reference and resource variables, dense and partitioned, under three optimizers."""
    halves = tf.fixed_size_partitioner(2)
    with tf.variable_scope("sparse"):
        tables = [tf.get_variable(f"table_{resource}", [IDS, 4], partitioner=halves,
                                  initializer=tf.truncated_normal_initializer(stddev=0.1),
                                  use_resource=resource) for resource in (False, True)]
        embedded = tf.concat([tf.nn.embedding_lookup(table, ids) for table in tables], 1)
    with tf.variable_scope("dense"):
        hidden = tf.tanh(embedded @ tf.get_variable("hidden", [8, 8]) + tf.get_variable("b", [8]))
        scores = hidden @ tf.get_variable("output", [8, 1], use_resource=True)
    with tf.variable_scope("wide"):
        offsets = tf.nn.embedding_lookup(tf.get_variable("offsets", [IDS]), ids)
    loss = tf.losses.mean_squared_error(labels, scores[:, 0] + offsets)
    optimizers = {"sparse": tf.train.AdagradOptimizer(0.3), "dense": tf.train.AdamOptimizer(0.02),
                  "wide": tf.train.FtrlOptimizer(0.3)}
    pairs = list(zip(tf.gradients(loss, tf.trainable_variables()), tf.trainable_variables()))
    # Every gradient is taken before any update, so that a run repeats.
    with tf.control_dependencies([getattr(gradient, "values", gradient) for gradient, _ in pairs]):
        updates = [optimizer.apply_gradients([p for p in pairs if p[1].name.startswith(scope)])
                   for scope, optimizer in optimizers.items()]
    with tf.control_dependencies(updates):
        return loss, tf.assign_add(tf.train.get_or_create_global_step(), 1)


def main(cluster, prefix, result_file):
    cluster = tf.train.ClusterSpec(json.loads(cluster))
    server = tf.train.Server(cluster, job_name="worker", task_index=0)
    tf.set_random_seed(1)
    with tf.device(tf.train.replica_device_setter(cluster=cluster,
                                                  worker_device="/job:worker/task:0")):
        ids = tf.placeholder(tf.int64, [None])
        loss, step = model(ids, tf.cast(ids % 3, tf.float32))
    saver = tf.train.Saver(sharded=True)
    variables = {variable.op.name: variable for variable in tf.global_variables()}

    def train(session, seed, steps):
        batches = np.random.RandomState(seed).randint(IDS, size=(steps, BATCH))
        return [float(session.run([loss, step], {ids: batch})[0]) for batch in batches]

    def state(session):
        return {name: value.tolist() for name, value in session.run(variables).items()}

    seen = {"version": tf.__version__}
    with tf.Session(server.target) as session:
        session.run(tf.global_variables_initializer())
        seen["losses"], seen["saved"] = train(session, 0, 60), state(session)
        saver.save(session, prefix)
        seen["later_losses"], seen["later"] = train(session, 1, 10), state(session)
    with tf.Session(server.target) as session:
        saver.restore(session, prefix)
        seen["restored"], seen["replayed_losses"] = state(session), train(session, 1, 10)
    seen["in_file"] = tf.train.load_variable(prefix, "dense/hidden").tolist()
    with open(result_file, "w") as file:
        json.dump(seen, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
