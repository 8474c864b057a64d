"""A model of 85% of the memory limit trains, is saved, is restored, and outlasts a stop.

Its arguments are graph or strategy; huge, many or table; and a scratch folder.
"""

import gc
import sys
from pathlib import Path

import tensorflow as tf

import strategy
from big_models import GraphTrainer, Repeating, StrategyTrainer, Table, Variables
from outages import patiently
from task import DAEMON, Task

mode, kind, scratch = sys.argv[1:]
IS_SANITIZED = b"san_init" in Path(DAEMON).read_bytes()  # which makes it slow, and much larger
MANY = 200 if IS_SANITIZED else 2000
LIMIT = (160 if IS_SANITIZED else 768 if kind == "many" else 512) << 20
SIZE = int(0.85 * LIMIT)
SETTINGS = (f'server = {{ serving_threads = 2; memory_limit = "{LIMIT}"; }};'
            f'drain = {{ snapshot = "{scratch}/last"; }};')


def build(make):
    return Table(SIZE) if kind == "table" else Variables(SIZE, MANY if kind == "many" else 1, make)


def make_trainer(cluster):
    if mode == "graph":
        server = tf.distribute.Server(cluster.spec, job_name="worker", task_index=0)
        return GraphTrainer(server.target, build)
    cluster.start("worker")
    return StrategyTrainer(*strategy.over(cluster), build)


def saved_sum(trainer, prefix):
    return trainer.model.saved_sum(tf.train.load_checkpoint(prefix))


def assert_within_limit(task):
    print(f"{task.resident('VmHWM') >> 20} MiB at the peak, of {LIMIT >> 20}")
    assert IS_SANITIZED or task.resident("VmHWM") < LIMIT


def main(task):
    trainer = make_trainer(task.cluster)
    trainer.initialize()
    assert sum(each["bytes"] for each in task.ask("variables")["variables"]) > 0.99 * SIZE

    with Repeating(trainer.step):
        first = saved_sum(trainer, trainer.save(f"{scratch}/saved"))
        prefix = trainer.save(f"{scratch}/saved")
        snapshot = task.ask("snapshot", f"{scratch}/snapshot")
    trainer.step()
    saved = saved_sum(trainer, prefix)
    assert 0 < first < saved < trainer.total()

    is_named = mode == "graph" or kind == "table"
    if is_named:
        assert saved <= saved_sum(trainer, f"{scratch}/snapshot") < trainer.total()
    assert snapshot["left_out"] == (0 if is_named else len(trainer.model.saved))
    assert ("warning" in snapshot) != is_named

    trainer.restore(prefix)
    assert trainer.total() == saved
    trainer.step()
    last = trainer.total()
    assert last > saved
    if not IS_SANITIZED:  # which shares no memory
        assert task.ask("restart")["shared_bytes"] > 0.99 * SIZE
    assert_within_limit(task)

    task.stop()
    task.restart(SETTINGS)
    assert patiently(trainer.total) == last
    patiently(trainer.step)
    assert_within_limit(task)
    task.stop()


if __name__ == "__main__":
    gc.disable()  # The client then holds every export that it has made.
    task = Task(scratch, SETTINGS, {"ps": 1, "worker": 1})
    with task.cluster:
        main(task)
