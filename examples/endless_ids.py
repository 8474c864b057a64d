"""Learns an embedding for an endless stream of ids, in fixed memory: `run endless_ids`.

Nothing here removes a row. The parameter server does, by the rule in endless_ids.conf, and it keeps
the regulars while the visitors come and go. TFRA's tables follow such rules too.
"""

import os
from pathlib import Path

import tensorflow as tf

WIDTH, REGULARS, BATCH, RATE = 16, 2000, 4096, 0.1
ROUNDS, STEPS_PER_ROUND = 8, 50


def ids_at(step: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Some regulars, and visitors: each of those comes in two steps, and never again."""
    regulars, _ = tf.unique(tf.random.uniform([BATCH // 4], 0, REGULARS, tf.int64))
    return regulars, REGULARS + step * BATCH + tf.range(2 * BATCH, dtype=tf.int64)


def server_mib() -> int:
    """`run` says which process the parameter server is."""
    pages = Path(f"/proc/{os.environ['PS_PID']}/statm").read_text().split()[1]
    return int(pages) * os.sysconf("SC_PAGE_SIZE") >> 20


def train(strategy: tf.distribute.Strategy) -> None:
    with tf.device("/job:ps/task:0"):
        table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, [0.0] * WIDTH)

    def learn(step: tf.Tensor) -> tf.Tensor:
        regulars, visitors = ids_at(step)
        ids = tf.concat([regulars, visitors], 0)
        rows = table.lookup(ids)
        with tf.GradientTape() as tape:
            tape.watch(rows)
            losses = tf.square(tf.reduce_sum(rows, 1) - tf.cast(ids % 5, tf.float32)) / WIDTH
        table.insert(ids, rows - RATE * tape.gradient(losses, rows))
        return tf.reduce_mean(losses[:tf.size(regulars)])

    traced = tf.function(learn)
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    for done in range(STEPS_PER_ROUND, (ROUNDS + 1) * STEPS_PER_ROUND, STEPS_PER_ROUND):
        losses = [coordinator.schedule(traced, (tf.constant(step, tf.int64),))
                  for step in range(done - STEPS_PER_ROUND, done)]
        loss = sum(coordinator.fetch(losses)) / STEPS_PER_ROUND
        print(f"ids {done * BATCH:8}  rows {int(table.size()):7}  server {server_mib():3} MiB  "
              f"loss {loss:.5f}", flush=True)


def main() -> None:
    tf.get_logger().setLevel("ERROR")
    cluster = tf.distribute.cluster_resolver.TFConfigClusterResolver(rpc_layer="grpc")
    if cluster.task_type == "worker":
        tf.distribute.Server(cluster.cluster_spec(), "worker", cluster.task_id).join()
    else:
        train(tf.distribute.ParameterServerStrategy(cluster))


if __name__ == "__main__":
    main()
