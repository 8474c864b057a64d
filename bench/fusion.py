"""A step that moves 200 tensors of 1 KiB between two stock tasks, and between two daemons.

One stock master drives both pairs, in turn. Beside the wall time it reports the CPU time of the
sending and of the receiving task.
"""

import statistics
import tempfile
import time
from collections.abc import Callable

import tensorflow.compat.v1 as tf

from cluster import Cluster, daemon_under_test
from cost import ROUND_SECONDS, Figure, cpu_seconds

NAME = "move_200_small"
JOBS = ("stock", "daemons")
FIGURES = ("wall_us", "sender_cpu_us", "receiver_cpu_us")


def move_200_small(job: str) -> tf.Operation:
    with tf.device(f"/job:{job}/task:0"):
        variables = [tf.Variable(tf.ones([256]), use_resource=True) for _ in range(200)]
    with tf.device(f"/job:{job}/task:1"):
        return tf.group(*map(tf.identity, variables))


def one_round(step: Callable[[], object], pids: list[int]) -> list[float]:
    def clocks() -> list[float]:
        return [time.perf_counter(), *map(cpu_seconds, pids)]

    steps, before = 0, clocks()
    while time.perf_counter() - before[0] < ROUND_SECONDS:
        step()
        steps += 1
    return [(end - start) / steps * 1e6 for start, end in zip(before, clocks())]


def figures(config: tf.ConfigProto, count: int) -> list[Figure]:
    jobs = {**dict.fromkeys(JOBS, 2), "master": 1}
    with (tempfile.TemporaryDirectory(prefix="tw") as scratch,
          Cluster(jobs, ["daemons"], scratch, daemon_under_test()) as cluster):
        cluster.start(*JOBS)
        pids = [[cluster.processes[job, task].pid for task in range(2)] for job in JOBS]
        master = tf.train.Server(cluster.spec, job_name="master", task_index=0)
        with tf.Graph().as_default(), tf.Session(master.target, config=config) as session:
            operations = [move_200_small(job) for job in JOBS]
            session.run(tf.global_variables_initializer())
            steps = [session.make_callable(operation) for operation in operations]
            _warm_up, *rounds = [list(map(one_round, steps, pids)) for _ in range(count + 1)]
    return [(f"{NAME}.{figure}", [statistics.median(cost[index] for cost in costs)
                                  for costs in zip(*rounds)])
            for index, figure in enumerate(FIGURES)]
