"""One stock trainer drives a stock server, the daemon and the floor through the same steps.

    make bench [ARGS="--json pull_scalar"]

Per step it reports the wall time and the CPU time that the server itself spent, each the median
over rounds in which the servers take turns. The floor is a bare gRPC server that only moves the
same bytes. A ratio above 1 favours the daemon, or the floor, over stock. With TENSORWORKERD=stock
the daemon's side is stock too, which shows the noise.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import tensorflow.compat.v1 as tf

import all_reduce
import chart
import fusion
import keras_steps
import trainers
from cluster import Cluster, daemon_under_test
from cost import Figure, memory_mib, take_turns
from floor import Floor, running_floor
from scenarios import SCENARIOS, TRAFFIC, floor_step

JOBS = ("stock", "ps")
SETTLE_SECONDS = 0.5
STARTS = 3


def start_ms(cluster: Cluster, job: str) -> float:
    """The median, since the first start may have to read the program from the disk."""
    times = []
    for _ in range(STARTS):
        if (job, 0) in cluster.processes:
            cluster.kill(job, 0)
        start = time.perf_counter()
        cluster.start(job)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def unoptimized() -> tf.ConfigProto:
    """TensorFlow would otherwise prune the transfers whose results nobody reads."""
    config = tf.ConfigProto(isolate_session_state=True)
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return config


def measure(name: str, target: str, pids: list[int], floor: Floor, scratch: str,
            count: int) -> list[Figure]:
    with tf.Graph().as_default(), tf.Session(target, config=unoptimized()) as session:
        operations = [SCENARIOS[name](f"/job:{job}/task:0", scratch) for job in JOBS]
        session.run(tf.global_variables_initializer())
        steps = [session.make_callable(operation) for operation in operations]
        if name in TRAFFIC:
            steps.append(floor_step(floor, "/job:floor/task:0", TRAFFIC[name], session))
        return take_turns(name, steps, [*pids, floor.pid], count)


def figures(names: list[str], rounds: int) -> Iterator[Figure]:
    jobs = dict.fromkeys([*JOBS, "floor", "worker"], 1)
    with (tempfile.TemporaryDirectory(prefix="tw") as scratch,
          Cluster(jobs, ["ps"], scratch, daemon_under_test()) as cluster,
          running_floor(cluster.spec["floor"][0]) as floor):
        floor.play("floor")
        yield "start_ms", [start_ms(cluster, job) for job in JOBS]
        pids = [cluster.processes[job, 0].pid for job in JOBS]
        time.sleep(SETTLE_SECONDS)
        yield "idle_mib", [memory_mib(pid, "VmRSS") for pid in [*pids, floor.pid]]
        trainer = tf.train.Server(cluster.spec, job_name="worker", task_index=0)
        for name in names:
            yield from measure(name, trainer.target, pids, floor, scratch, rounds)
        yield "peak_mib", [memory_mib(pid, "VmHWM") for pid in pids]


def print_table(measured: list[Figure]) -> None:
    print(f"{'':32}{'stock':>10}{'daemon' if daemon_under_test() else 'stock':>10}{'ratio':>8}"
          f"{'floor':>10}{'ratio':>8}")
    for name, (stock, *others) in measured:
        ratios = [other / stock if name.endswith("per_second") else stock / other
                  for other in others]
        print(f"{name:32}{stock:10.0f}", *map("{:9.0f}{:8.2f}".format, others, ratios))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    known = [*SCENARIOS, fusion.NAME, all_reduce.NAME, *keras_steps.MODELS, trainers.NAME]
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=", ".join(known))
    parser.add_argument("--json", action="store_true",
                        help="print {figure: [stock, daemon, floor]}")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="draw the figures there too")
    parser.add_argument("--rounds", type=int, default=15, help="rounds per scenario (default: 15)")
    args = parser.parse_args()
    if unknown := set(args.scenarios) - set(known):
        parser.error(f"no scenario is called {', '.join(sorted(unknown))}")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    tf.logging.set_verbosity(tf.logging.ERROR)
    tf.disable_v2_behavior()
    names = args.scenarios or known
    measured = list(figures([name for name in names if name in SCENARIOS], args.rounds))
    if fusion.NAME in names:
        measured += fusion.figures(unoptimized(), args.rounds)
    if all_reduce.NAME in names:
        measured += all_reduce.figures(args.rounds)
    if models := [name for name in names if name in keras_steps.MODELS]:
        measured += keras_steps.figures(models, args.rounds)
    if trainers.NAME in names:
        measured += trainers.figures(args.rounds)
    if args.chart:
        args.chart.write_text(chart.draw(dict(measured)))
    if args.json:
        print(json.dumps(dict(measured)))
    else:
        print_table(measured)
    sys.stdout.flush()
    os._exit(0)  # The trainer's server cannot be stopped in order.


if __name__ == "__main__":
    main()
