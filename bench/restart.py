"""The longest step that a trainer sees while its parameter server is restarted.

For stock that is the time to save, start a new server, and restore, with the checkpoint still in
the page cache. The daemon's memory is 85% full, and it is watched until its tensors are back in
private memory.
"""

import argparse
import statistics
import tempfile
import time

import tensorflow as tf

from big_models import GraphTrainer, Repeating, Variables
from cluster import Cluster, Daemon, daemon_under_test
from restarting import await_rest

MIB = 1 << 20
TIGHT = 0.85
ROUNDS = 3


def stock_seconds(cluster: Cluster, trainer: GraphTrainer) -> float:
    began = time.perf_counter()
    prefix = trainer.save(str(cluster.scratch / "saved"))
    trainer.session.close()
    cluster.restart("ps", 0)
    trainer.connect()
    trainer.restore(prefix)
    trainer.step()
    return time.perf_counter() - began


def daemon_seconds(cluster: Cluster, trainer: GraphTrainer) -> float:
    daemon = Daemon(cluster)
    with Repeating(trainer.step) as steps:
        daemon.ask("restart")
        await_rest(daemon)
    return float(max(steps.seconds))


def measure(daemon: str | None, size: int) -> list[float]:
    with (tempfile.TemporaryDirectory(prefix="tw") as scratch,
          Cluster({"ps": 1, "worker": 1}, ["ps"], scratch, daemon) as cluster):
        limit = int(size / TIGHT) // MIB
        cluster.start("ps", settings=f'server = {{ memory_limit = "{limit}M"; }};')
        own = tf.distribute.Server(cluster.spec, job_name="worker", task_index=0)
        trainer = GraphTrainer(own.target, lambda make: Variables(size, 8, make))
        trainer.initialize()
        trainer.step()
        seconds = [(daemon_seconds if daemon else stock_seconds)(cluster, trainer)
                   for _ in range(ROUNDS)]
        trainer.session.close()
        return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, nargs="+", default=[400, 4096], help="the models' sizes")
    print(f"{'pause, seconds':16}{'stock':>10}{'daemon':>10}{'its worst':>10}{'ratio':>10}")
    for mib in parser.parse_args().mib:
        stock, ours = measure(None, mib * MIB), measure(daemon_under_test(), mib * MIB)
        usual = statistics.median(stock), statistics.median(ours)
        print(f"{f'{mib} MiB':16}{usual[0]:10.3f}{usual[1]:10.3f}{max(ours):10.3f}"
              f"{usual[0] / usual[1]:10.0f}", flush=True)


if __name__ == "__main__":
    main()
