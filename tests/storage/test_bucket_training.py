"""Jobs that save to a bucket while they train, and go on from there on other servers.

A chief reaches buckets through tensorflow-io, which the tests lack. So they leave out the files
that it writes itself, and stock TensorFlow reads copies of what has arrived.
"""

import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from big_models import GraphTrainer, Repeating, Variables
from cluster import run_to_end
from faulty_proxy import PART, error

MIB = 1 << 20


def roots_of(bucket):
    return f'storage = {{ roots = [ "{bucket.url}" ]; }};'


def save(session, saver, url):
    names = saver.as_saver_def()
    return session.run(names.save_tensor_name, {names.filename_tensor_name: url}).decode()


def restore(session, saver, url):
    names = saver.as_saver_def()
    session.run(names.restore_op_name, {names.filename_tensor_name: url})


class Job:
    """Each step adds one to a variable that is cut over all servers, and a row to a table."""

    def __init__(self, task):
        count = len(task.cluster.spec["ps"])
        with tf.Graph().as_default(), tf.device(tf.train.replica_device_setter(
                count, worker_device="/job:ps/task:0")):
            self.weights = tf.get_variable("weights", [6 << 10, 1024], use_resource=True,
                                           initializer=tf.zeros_initializer(),
                                           partitioner=tf.fixed_size_partitioner(count))
            table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, [0] * 64,
                                                            name="ids")
            size = table.size()
            self.step = [table.insert([size], tf.fill([1, 64], size)),
                         *(part.assign_add(tf.ones(part.shape), read_value=False)
                           for part in self.weights)]
            self.state = tf.convert_to_tensor(self.weights), table.lookup(tf.range(size))
            self.saver = tf.train.Saver(sharded=True)
            self.session = tf.Session(f"grpc://{task.address}")
            self.session.run(tf.global_variables_initializer())


def test_a_sharded_saver_and_a_growing_table(start, bucket, proxy, tmp_path):
    task = start(roots_of(bucket), {"ps": 2})
    job = Job(task)
    with job.session, Repeating(lambda: job.session.run(job.step)) as training:
        first = save(job.session, job.saver, f"{bucket.url}/run/model-1")
        proxy.on(PART, error(403, "AccessDenied"), after=2)
        with pytest.raises(tf.errors.PermissionDeniedError):
            save(job.session, job.saver, f"{bucket.url}/run/model-2")
        proxy.rules.clear()
        last = save(job.session, job.saver, f"{bucket.url}/run/model-3")
    task.cluster.stop_daemons()

    job, rows = Job(start(roots_of(bucket), {"ps": 3})), []
    with job.session:
        for url in (first, last):
            stock = tf.train.load_checkpoint(bucket.download(url, tmp_path))
            restore(job.session, job.saver, url)
            weights, table = job.session.run(job.state)
            assert np.array_equal(weights, stock.get_tensor("weights")) and weights.min() > 0
            assert np.array_equal(table, stock.get_tensor("ids-values")[
                np.argsort(stock.get_tensor("ids-keys"))])
            assert np.array_equal(table[:, 0], np.arange(len(table)))
            rows.append(len(table))
    assert 0 < rows[0] < rows[1] <= len(training.seconds) + 1


def test_a_checkpoint_under_the_strategy(store, bucket, proxy, tmp_path):
    for phase in ("save", "restore"):
        (tmp_path / phase).mkdir()
        run_to_end([sys.executable, Path(__file__).with_name("strategy_in_bucket.py"), phase,
                    store.address, bucket.name, tmp_path / phase])


def test_a_model_of_most_of_the_memory(start, store, bucket, proxy, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{store.address}")
    task = start(f'server = {{ memory_limit = "384M"; }}; {roots_of(bucket)}')
    if task.is_sanitized():
        pytest.skip("a sanitizer keeps memory in its own way")
    trainer = GraphTrainer(f"grpc://{task.address}",
                           lambda make: Variables(int(0.85 * 384 * MIB), 1, make))
    with trainer.session:
        trainer.initialize()
        with Repeating(trainer.step, 0.001):
            url = save(trainer.session, trainer.saver, f"{bucket.url}/model")
        trainer.step()
        trained = trainer.total()
        restore(trainer.session, trainer.saver, url)
        assert 0 < trainer.total() < trained
    assert task.resident("VmHWM") < 384 * MIB
    for key in bucket.keys():
        bucket.delete(key)
