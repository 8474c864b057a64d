"""A step that moves 200 tensors of 1 KiB between two stock tasks, and between two daemons.

    make bench-fusion [ARGS="--json"]

One stock master drives both pairs, in turn. Per step it reports the wall time and the CPU time of
the sending and of the receiving task, each the median over the rounds. A ratio above 1 favours the
daemons.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable

import tensorflow.compat.v1 as tf

from cluster import Cluster, daemon_under_test
from compare import ROUND_SECONDS, cpu_seconds, unoptimized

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


def measure(count: int) -> dict[str, list[float]]:
    jobs = {**dict.fromkeys(JOBS, 2), "master": 1}
    with (tempfile.TemporaryDirectory(prefix="tw") as scratch,
          Cluster(jobs, ["daemons"], scratch, daemon_under_test()) as cluster):
        cluster.start(*JOBS)
        pids = [[cluster.processes[job, task].pid for task in range(2)] for job in JOBS]
        master = tf.train.Server(cluster.spec, job_name="master", task_index=0)
        with tf.Session(master.target, config=unoptimized()) as session:
            operations = [move_200_small(job) for job in JOBS]
            session.run(tf.global_variables_initializer())
            steps = [session.make_callable(operation) for operation in operations]
            _warm_up, *rounds = [list(map(one_round, steps, pids)) for _ in range(count + 1)]
    return {f"move_200_small.{figure}": [statistics.median(cost[index] for cost in costs)
                                         for costs in zip(*rounds)]
            for index, figure in enumerate(FIGURES)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--json", action="store_true", help="print {figure: [stock, daemon]}")
    parser.add_argument("--rounds", type=int, default=5, help="rounds (default: 5)")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    tf.logging.set_verbosity(tf.logging.ERROR)
    tf.disable_v2_behavior()
    measured = measure(args.rounds)
    if args.json:
        print(json.dumps(measured))
    else:
        print(f"{'':30}{'stock':>12}{'daemon' if daemon_under_test() else 'stock':>12}{'ratio':>8}")
        for name, (stock, ours) in measured.items():
            print(f"{name:30}{stock:12.0f}{ours:12.0f}{stock / ours:8.2f}")
    sys.stdout.flush()
    os._exit(0)  # The master cannot be stopped in order.


if __name__ == "__main__":
    main()
