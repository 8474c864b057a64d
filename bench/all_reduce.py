"""A 16 MiB all-reduce among three stock tasks, and among three daemons."""

import multiprocessing
import tempfile

import tensorflow.compat.v1 as tf
from tensorflow.python.ops import collective_ops

from cluster import Cluster, daemon_under_test
from cost import Figure, take_turns

NAME = "all_reduce_16mib"
JOBS = ("stock", "ps")
MEMBERS = 3
LENGTH = (16 << 20) // 4
LEADER = "/job:worker/replica:0/task:0"


def _totals(job: str, key: int) -> list[tf.Tensor]:
    totals = []
    for rank in range(MEMBERS):
        with tf.device(f"/job:{job}/task:{rank}"):
            part = tf.Variable(tf.fill([LENGTH], rank + 1.0), use_resource=True)
            totals.append(collective_ops.all_reduce_v2(part, MEMBERS, key, key))
    return totals


def _figures(rounds: int) -> list[Figure]:
    config = tf.ConfigProto(experimental={"collective_group_leader": LEADER})
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    jobs = {**dict.fromkeys(JOBS, MEMBERS), "worker": 1}
    with (tempfile.TemporaryDirectory(prefix="tw") as scratch, tf.Graph().as_default(),
          Cluster(jobs, ["ps"], scratch, daemon_under_test()) as cluster):
        cluster.start(*JOBS, server_config=config.SerializeToString(),
                      settings=f'collectives = {{ leader = "{LEADER}"; }};')
        master = tf.train.Server(cluster.spec, job_name="worker", task_index=0, config=config)
        totals = [_totals(job, key) for key, job in enumerate(JOBS, 1)]
        with tf.Session(master.target, config=config) as session:
            session.run(tf.global_variables_initializer())
            assert all((total == 6).all() for each in totals for total in session.run(each))
            steps = [session.make_callable(tf.group(each)) for each in totals]
            # The CPU time is that of one member.
            return take_turns(NAME, steps, [cluster.processes[job, 0].pid for job in JOBS], rounds)


def figures(rounds: int) -> list[Figure]:
    """In a process of its own, since its master cannot be stopped."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_figures, (rounds,))
