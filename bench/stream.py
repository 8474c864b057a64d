"""Streams distinct ids through a table with a max_size, and checks that its frequent ids stay.

    make bench-stream [ARGS="--ids 10000000 --mib 128"]

Each step adds one to the rows of 50,000 new ids and of some frequent ones, which take turns.
"""

import argparse
import tempfile
import time

import tensorflow.compat.v1 as tf

from cluster import Cluster, Daemon, daemon_under_test
from cost import cpu_seconds, memory_mib

WIDTH, BATCH, REPORTS = 16, 50_000, 10
FREQUENT, TURNS = 100_000, 20  # A frequent id comes once in so many steps.


def stream(daemon: Daemon, steps: int) -> None:
    pid, step = daemon.process.pid, tf.placeholder(tf.int64, [])
    table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, tf.zeros([WIDTH]))
    frequent = tf.range(FREQUENT, dtype=tf.int64)
    ids = tf.concat([frequent[step % TURNS::TURNS],
                     FREQUENT + step * BATCH + tf.range(BATCH, dtype=tf.int64)], 0)
    train = table.insert(ids, table.lookup(ids) + 1)

    print(f"{'ids':>12}{'rows':>12}{'RSS MiB':>10}{'peak MiB':>10}{'CPU s':>8}{'longest ms':>12}")
    with tf.Session(f"grpc://{daemon.address}") as session:
        seconds = []
        for done in range(1, steps + 1):
            began = time.perf_counter()
            session.run(train, {step: done})
            seconds.append(time.perf_counter() - began)
            if done % (steps // REPORTS) == 0:
                print(f"{done * BATCH:12}{daemon.ask('tables')['tables'][0]['rows']:12}"
                      f"{memory_mib(pid, 'VmRSS'):10.0f}{memory_mib(pid, 'VmHWM'):10.0f}"
                      f"{cpu_seconds(pid):8.1f}{max(seconds) * 1e3:12.0f}", flush=True)
                seconds.clear()
        whole = int((session.run(table.lookup(frequent)) == steps // TURNS).all(axis=1).sum())
    print(f"{whole} of {FREQUENT} frequent ids have every one of their updates")
    if whole != FREQUENT:
        raise SystemExit(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ids", type=int, default=100_000_000, help="default: 100 million")
    parser.add_argument("--mib", type=int, default=1024, help="the max_size; default: 1024")
    args = parser.parse_args()
    if args.ids <= 0 or args.ids % (BATCH * TURNS):
        parser.error(f"--ids must be a multiple of {BATCH * TURNS}")
    tf.disable_eager_execution()
    with (tempfile.TemporaryDirectory(prefix="tw") as scratch,
          Cluster({"ps": 1}, ["ps"], scratch, daemon_under_test()) as cluster):
        cluster.start("ps", settings=f'tables = ( {{ max_size = "{args.mib}M"; }} );')
        stream(Daemon(cluster), args.ids // BATCH)


if __name__ == "__main__":
    main()
