"""What training, saving and restoring a large model cost in memory and in stalls."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import tensorflow as tf

from big_models import GraphTrainer, Repeating, Variables
from cluster import Cluster, daemon_under_test
from cost import memory_mib
from wire import Worker

MIB = 1 << 20
TIGHT = 0.85
TRAINING_STEPS = 2000
SAVES = 3
PROBE_PAUSE = 0.01


def peak_mib(pid: int, work: Callable[[], object]) -> float:
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    work()
    return memory_mib(pid, "VmHWM")


def one_save(trainer: GraphTrainer, ps: Worker, prefix: str) -> dict[str, float]:
    """Stock has no health service, so the check is a GetStatus."""
    with (Repeating(trainer.step) as steps,
          Repeating(lambda: ps.start("GetStatus", 600).result(), PROBE_PAUSE) as checks):
        began = time.perf_counter()
        trainer.save(prefix)
        seconds, count = time.perf_counter() - began, len(steps.seconds)
    return {"save.seconds": seconds, "save.steps_per_second": count / seconds,
            "save.worst_check_ms": max(checks.seconds) * 1e3}


def measure(cluster: Cluster, size: int) -> dict[str, float]:
    own = tf.distribute.Server(cluster.spec, job_name="worker", task_index=0)
    trainer = GraphTrainer(own.target, lambda make: Variables(size, 1, make))
    pid, prefix = cluster.processes["ps", 0].pid, str(cluster.scratch / "saved")
    ps = Worker(cluster.spec["ps"][0])
    saves: list[dict[str, float]] = []

    def train() -> None:
        trainer.initialize()
        for _ in range(TRAINING_STEPS):
            trainer.step()

    def save() -> None:
        saves.extend(one_save(trainer, ps, prefix) for _ in range(SAVES))

    phases: dict[str, Callable[[], object]] = {
        "train": train, "save": save, "restore": lambda: trainer.restore(prefix)}
    figures = {f"{name}.peak_over_model": peak_mib(pid, work) * MIB / size
               for name, work in phases.items()}
    trainer.session.close()
    for name in saves[0]:
        values = [each[name] for each in saves]
        figures[name] = max(values) if "worst" in name else statistics.median(values)
    return figures


def on_server(daemon: str | None, size: int, limit: float) -> dict[str, float]:
    with (tempfile.TemporaryDirectory(prefix="tw") as scratch,
          Cluster({"ps": 1, "worker": 1}, ["ps"], scratch, daemon) as cluster):
        cluster.start("ps", settings=f'server = {{ memory_limit = "{int(limit) // MIB}M"; }};')
        return measure(cluster, size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=4096,
                        help="the model's size; stock takes three times as much")
    size = parser.parse_args().mib * MIB
    columns = {"stock": on_server(None, size, 0),
               "roomy": on_server(daemon_under_test(), size, 4 * size),
               "85% full": on_server(daemon_under_test(), size, size / TIGHT)}
    print(f"{f'a model of {size // MIB} MiB':32}" + "".join(f"{name:>10}" for name in columns))
    for name in columns["stock"]:
        print(f"{name:32}" + "".join(f"{figures[name]:10.2f}" for figures in columns.values()))


if __name__ == "__main__":
    main()
