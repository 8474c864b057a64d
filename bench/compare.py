"""One stock trainer drives a stock parameter server and the daemon through the same steps, in turn.

    make bench [ARGS="--json pull_scalar"]

Per step it reports the wall time and the CPU time that the parameter server itself spent, each the
median over the rounds. CPU per step decides how many trainers one server can carry. A ratio above 1
favours the daemon. With TENSORWORKERD=stock both sides are stock, which shows the noise.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator

import tensorflow.compat.v1 as tf

import all_reduce
import fusion
import keras_steps
import trainers
from cluster import Cluster, daemon_under_test
from cost import Figure, memory_mib, take_turns
from scenarios import SCENARIOS

JOBS = ("stock", "ps")
SETTLE_SECONDS = 0.5


def start_ms(cluster: Cluster, job: str) -> float:
    start = time.perf_counter()
    cluster.start(job)
    return (time.perf_counter() - start) * 1e3


def unoptimized() -> tf.ConfigProto:
    """TensorFlow would otherwise prune the transfers whose results nobody reads."""
    config = tf.ConfigProto(isolate_session_state=True)
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return config


def measure(name: str, target: str, pids: list[int], scratch: str, count: int) -> list[Figure]:
    with tf.Graph().as_default(), tf.Session(target, config=unoptimized()) as session:
        operations = [SCENARIOS[name](f"/job:{job}/task:0", scratch) for job in JOBS]
        session.run(tf.global_variables_initializer())
        steps = [session.make_callable(operation) for operation in operations]
        return take_turns(name, steps, pids, count)


def figures(names: list[str], rounds: int) -> Iterator[Figure]:
    jobs = dict.fromkeys([*JOBS, "worker"], 1)
    with (tempfile.TemporaryDirectory(prefix="tw") as scratch,
          Cluster(jobs, ["ps"], scratch, daemon_under_test()) as cluster):
        yield "start_ms", [start_ms(cluster, job) for job in JOBS]
        pids = [cluster.processes[job, 0].pid for job in JOBS]
        time.sleep(SETTLE_SECONDS)
        yield "idle_mib", [memory_mib(pid, "VmRSS") for pid in pids]
        trainer = tf.train.Server(cluster.spec, job_name="worker", task_index=0)
        for name in names:
            yield from measure(name, trainer.target, pids, scratch, rounds)
        yield "peak_mib", [memory_mib(pid, "VmHWM") for pid in pids]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    known = [*SCENARIOS, fusion.NAME, all_reduce.NAME, *keras_steps.MODELS, trainers.NAME]
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=", ".join(known))
    parser.add_argument("--json", action="store_true", help="print {figure: [stock, daemon]}")
    parser.add_argument("--rounds", type=int, default=5, help="rounds per scenario (default: 5)")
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
        measured += trainers.figures()
    if args.json:
        print(json.dumps(dict(measured)))
    else:
        print(f"{'':30}{'stock':>12}{'daemon' if daemon_under_test() else 'stock':>12}{'ratio':>8}")
        for name, (stock, ours) in measured:
            ratio = ours / stock if name.endswith("per_second") else stock / ours
            print(f"{name:30}{stock:12.0f}{ours:12.0f}{ratio:8.2f}")
    sys.stdout.flush()
    os._exit(0)  # The trainer's server cannot be stopped in order.


if __name__ == "__main__":
    main()
