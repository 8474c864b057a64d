"""TFRA's cuckoo table on a stock server, beside the daemon's, with rows of 16 floats.

    make bench-tables [ARGS="--rows 50000000 --alone"]

Each table is filled 50,000 rows at a time. A step then looks up 8,192 random keys and writes their
rows back. A ratio above 1 favours the daemon.
"""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow_recommenders_addons import dynamic_embedding as de

from cluster import Cluster, daemon_under_test
from cost import Figure, cpu_seconds, memory_mib, take_turns
from scenarios import TRAINER

WIDTH, FILL, BATCH, ROUNDS = 16, 50_000, 8192, 5
SPREAD = 2654435761  # Row n has the key n times this.


def fill(session: Any, table: Any, pid: int, rows: int) -> dict[str, float]:
    with tf.device(TRAINER):
        first = tf.placeholder(tf.int64, [])
        keys = (first + tf.range(FILL, dtype=tf.int64)) * SPREAD
        insert = table.upsert(keys, tf.ones([FILL, WIDTH]))
    session.run(insert, {first: 0})
    empty, cpu, seconds = memory_mib(pid, "VmRSS"), cpu_seconds(pid), []
    for start in range(FILL, rows, FILL):
        began = time.perf_counter()
        session.run(insert, {first: start})
        seconds.append(time.perf_counter() - began)
    assert session.run(table.size()) == rows
    return {"fill.cpu_ms": (cpu_seconds(pid) - cpu) * 1e3, "fill.longest_ms": max(seconds) * 1e3,
            "row.bytes": (memory_mib(pid, "VmRSS") - empty) * 2**20 / rows,
            "row.peak_bytes": (memory_mib(pid, "VmHWM") - empty) * 2**20 / rows}


def step_of(session: Any, table: Any, rows: int) -> Callable[[], object]:
    with tf.device(TRAINER):
        ids = tf.random.uniform([BATCH], maxval=rows, dtype=tf.int64) * SPREAD
        update = tf.group(table.upsert(ids, table.lookup(ids) * 0.99))
    step: Callable[[], object] = session.make_callable(update)
    return step


def figures(cluster: Cluster, jobs: list[str], rows: int) -> list[Figure]:
    cluster.start(*jobs)
    pids = [cluster.processes[job, 0].pid for job in jobs]
    trainer = tf.train.Server(cluster.spec, job_name="worker", task_index=0)
    tables = [de.get_variable(job, dim=WIDTH, devices=[f"/job:{job}/task:0"], initializer=0.1)
              for job in jobs]
    with tf.Session(trainer.target) as session:
        filled = [fill(session, table, pid, rows) for table, pid in zip(tables, pids)]
        steps = [step_of(session, table, rows) for table in tables]
        return [*((name, [side[name] for side in filled]) for name in filled[0]),
                *take_turns("step", steps, pids, ROUNDS)]


def print_table(measured: list[Figure], alone: bool) -> None:
    print(f"{'':20}{'daemon':>12}" if alone else f"{'':20}{'stock':>12}{'daemon':>12}{'ratio':>8}")
    for name, sides in measured:
        ratio = "" if alone else f"{sides[0] / sides[1]:8.2f}"
        print(f"{name:20}{''.join(f'{side:12.1f}' for side in sides)}{ratio}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=5_000_000, help="default: five million")
    parser.add_argument("--alone", action="store_true",
                        help="leave out stock, which takes over 200 bytes a row")
    parser.add_argument("--json", action="store_true", help="print {figure: [stock, daemon]}")
    args = parser.parse_args()
    if args.rows < 2 * FILL or args.rows % FILL:
        parser.error(f"--rows must be a multiple of {FILL}, and at least twice that")
    tf.logging.set_verbosity(tf.logging.ERROR)
    tf.disable_eager_execution()
    jobs = ["ps"] if args.alone else ["stock", "ps"]
    with (tempfile.TemporaryDirectory(prefix="tw") as scratch,
          Cluster(dict.fromkeys([*jobs, "worker"], 1), ["ps"], scratch,
                  daemon_under_test()) as cluster):
        measured = figures(cluster, jobs, args.rows)
    if args.json:
        print(json.dumps(dict(measured)))
    else:
        print_table(measured, args.alone)
    print(end="", flush=True)
    os._exit(0)  # A stock server cannot be stopped in order.


if __name__ == "__main__":
    main()
