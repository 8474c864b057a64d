"""How many locks the daemon takes for a step, and how often it takes the busiest one.

Few cores hide contention, but not these counts: steps can overlap only outside the busiest lock.
"""

import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

import counting
import wire
from cluster import Cluster, daemon_under_test, tool
from compare import unoptimized
from scenarios import SCENARIOS

NAMES = ("pull_scalar", "pull_200_small", "dense_adam_16mib", "embedding_adagrad")
STEPS, TRAINERS, TRAINERS_STEPS = 200, 64, 5000


def report(name: str, counts: Path, work: Callable[[], object], steps: int) -> None:
    def read() -> np.ndarray:
        return np.fromfile(counts, np.int64)[1::2]

    before = read()
    work()
    taken = (read() - before) / steps
    print(f"{name:24}{taken.sum():10.1f}{taken[1:].max():10.1f}", flush=True)


def main() -> None:
    tf.logging.set_verbosity(tf.logging.ERROR)
    tf.disable_v2_behavior()
    with (tempfile.TemporaryDirectory(prefix="tw") as scratch,
          Cluster({"ps": 1, "worker": 1}, ["ps"], scratch, daemon_under_test()) as cluster):
        counts, [address] = Path(scratch, "counts"), cluster.spec["ps"]
        cluster.launcher = lambda job: ["env", f"LD_PRELOAD={tool('bench/lock_counter.so')}",
                                        f"LOCK_COUNTS={counts}"]
        cluster.start("ps")
        trainer = tf.train.Server(cluster.spec, job_name="worker", task_index=0)
        print(f"{'':24}{'all':>10}{'busiest':>10}")
        for name in NAMES:
            with (tf.Graph().as_default(),
                  tf.Session(trainer.target, config=unoptimized()) as session):
                step = session.make_callable(SCENARIOS[name]("/job:ps/task:0", scratch))
                session.run(tf.global_variables_initializer())
                step()
                report(name, counts, lambda: [step() for _ in range(STEPS)], STEPS)
        worker = wire.Worker(address)
        graph = counting.register(worker)
        report(f"trainers_{TRAINERS}", counts, lambda: counting.finish(counting.start_trainers(
            address, worker, graph, TRAINERS, TRAINERS_STEPS)), TRAINERS_STEPS)
    sys.stdout.flush()
    os._exit(0)  # The trainer's server cannot be stopped in order.


if __name__ == "__main__":
    main()
