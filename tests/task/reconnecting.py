"""Trains with the function that docs/snapshots.md shows, and in one session, across stops.

Its arguments are the daemon and a scratch folder.
"""

import re
import sys
import time
import types

import numpy as np
import pytest
import tensorflow as tf

from cluster import ROOT, Cluster, Daemon
from outages import keeping, patiently, start_again, stop_and_start

v1 = tf.compat.v1


def documented_function(sleep):
    manual = (ROOT / "docs/snapshots.md").read_text()
    names = dict(tf=tf, time=types.SimpleNamespace(sleep=sleep))
    exec(re.search(r"```python\n(def train_until.*?)```", manual, re.DOTALL)[1], names)
    return names["train_until"]


def main(cluster):
    folder = cluster.scratch / "last"
    settings = keeping(folder)
    cluster.start("ps", settings=settings)
    server = v1.train.Server(cluster.spec, job_name="worker", task_index=0)
    train_until = documented_function(lambda seconds: time.sleep(seconds / 20))

    with tf.device("/job:ps/task:0"):
        step = v1.train.get_or_create_global_step()
        noise = v1.get_variable("dense/noise", [3, 2], use_resource=False)
        with v1.container("other"):
            words = v1.get_variable("words", initializer=["a", ""], use_resource=True)
        train = step.assign_add(1)

    def values():
        with v1.Session(server.target) as session:
            return session.run({"global_step": step, "dense/noise": noise, "words": words})

    train_until(server, step, train, 5)
    before, prefix = values(), cluster.scratch / "exported"
    Daemon(cluster).ask("snapshot", prefix)
    reader = tf.train.load_checkpoint(str(prefix))
    np.testing.assert_equal(
        {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}, before)

    cluster.stop("ps", 0)
    manifest = tf.train.load_checkpoint(str(folder / "manifest"))
    assert manifest.get_tensor("version") == 2
    assert manifest.get_tensor("variables").tolist()[::2] == [
        [b"dense/noise", b"ps", b"dense/noise", b"reference"],
        [b"words", b"other", b"words", b"resource"]]
    cluster.restart("ps", 0, settings=settings)
    train_until(server, step, train, 8)
    np.testing.assert_equal(values(), {**before, "global_step": 8})

    with v1.Session(server.target) as session:
        assert session.run(step) == 8
        for count in (9, 10):
            assert patiently(lambda: session.run(train)) == count
            stop_and_start(cluster, lambda: session.run(train))
        assert patiently(lambda: session.run(step)) == 10
        start_again(cluster)  # As after a crash: the snapshot is spent.
        with pytest.raises(tf.errors.AbortedError):
            patiently(lambda: session.run(step))
    train_until(server, step, train, 2)
    assert values()["global_step"] == 2


if __name__ == "__main__":
    v1.disable_v2_behavior()
    with Cluster({"ps": 1, "worker": 1}, ["ps"], sys.argv[2], sys.argv[1]) as running:
        main(running)
