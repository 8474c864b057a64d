"""TensorFlow clients that keep a parameter server busy and count their steps. None retries
after a failure of the server's.

Each is a process, `busy_clients.py KIND CLUSTER`. It answers each line on its input once all its
loops have taken another step. When the input ends, it checks that the server has applied every
step exactly once.
"""

import json
import os
import subprocess
import sys
import threading
import time
import traceback

from cluster import ROOT

# Keras 3 cannot `fit` under ParameterServerStrategy.
KERAS_2 = {"TF_VERSION": "2.15", "TF_PYTHON": ""}
JOBS = {"ps": 1, "worker": 1, "trainer": 1, "fuser": 1}
PS = "/job:ps/task:0"
ROWS = 1 << 17  # Enough for the variable to have a mapping of its own.


class Load:
    """All kinds of client, on a cluster of JOBS whose ps runs. `fuser` is a second daemon."""

    def __init__(self, cluster):
        cluster.under_test = [*cluster.under_test, "fuser"]
        cluster.start("fuser", "worker")
        self.clients = {
            kind: subprocess.Popen([ROOT / "tools/tf-python", __file__, kind,
                                    json.dumps(cluster.spec)],
                                   env={**os.environ, **(KERAS_2 if kind == "keras_fit" else {})},
                                   stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            for kind in KINDS}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for client in self.clients.values():
            client.kill()
            client.wait()

    def await_steps(self):
        for client in self.clients.values():
            print(file=client.stdin, flush=True)
        for kind, client in self.clients.items():
            assert client.stdout.readline() == "stepped\n", f"the {kind} client failed"

    def finish(self):
        for kind, client in self.clients.items():
            assert client.communicate(timeout=120)[0] == "exact\n", f"the {kind} client failed"


class Loops:
    def __init__(self, count):
        self.steps, self.changed, self.is_over = [0] * count, threading.Condition(), False
        threading.Thread(target=self.answer, daemon=True).start()

    def answer(self):
        for _ in sys.stdin:
            with self.changed:
                before = list(self.steps)
                self.changed.wait_for(lambda: all(map(int.__gt__, self.steps, before)))
            print("stepped", flush=True)
        self.is_over = True

    def stepped(self, loop):
        with self.changed:
            self.steps[loop] += 1
            self.changed.notify_all()

    def repeat(self, loop, step):
        while not self.is_over:
            step(self.steps[loop])
            self.stepped(loop)
            time.sleep(0.002)  # It leaves the daemon some of two cores.


def graph_mode(spec):
    """Trainers whose masters are a stock task, another daemon, and the server itself."""
    import tensorflow.compat.v1 as tf

    from outages import despite_repeated_ids
    tf.disable_eager_execution()
    server = tf.train.Server(spec, job_name="trainer", task_index=0)
    masters = {"trainer": server.target, "fuser": f"grpc://{spec['fuser'][0]}",
               "ps": f"grpc://{spec['ps'][0]}"}
    with tf.device(PS):
        rows = tf.Variable(tf.zeros([ROWS], tf.int64), use_resource=True)
        total = tf.Variable(0, dtype=tf.int64, use_resource=False)
        first_row = tf.gather(rows, 0)
        table = tf.raw_ops.MutableHashTableOfTensorsV2(
            key_dtype=tf.int64, value_dtype=tf.int64, value_shape=[32], shared_name="growing")
    loops = Loops(len(masters))

    def trainer(loop, job):
        with tf.device(f"/job:{job}/task:0"):
            number = tf.placeholder(tf.int64, [])
            one = tf.minimum(tf.identity(first_row), 0) + 1
            keys = (number * len(masters) + loop) * 16 + tf.range(16, dtype=tf.int64)
            values = tf.tile(keys[:, None], [1, 32])
        with tf.device(PS):
            step = tf.group(total.assign_add(one), rows.assign_add(tf.fill([ROWS], one)),
                            tf.raw_ops.LookupTableInsertV2(table_handle=table, keys=keys,
                                                           values=values))
        config = tf.ConfigProto(device_filters=[f"/job:{job}" for job in masters])
        session = tf.Session(masters[job], config=config)

        def run(count):
            despite_repeated_ids(lambda: session.run(step, {number: count}))
        return session, threading.Thread(target=loops.repeat, args=(loop, run))

    with tf.device(PS):
        export = tf.raw_ops.LookupTableExportV2(table_handle=table, Tkeys=tf.int64,
                                                Tvalues=tf.int64)
    sessions, threads = zip(*(trainer(*each) for each in enumerate(masters)))
    sessions[0].run([rows.initializer, total.initializer])
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    counted, each_row, (keys, values) = sessions[0].run([total, rows, export])
    assert counted == sum(loops.steps) and (each_row == counted).all()
    assert len(keys) == 16 * counted and (values == keys[:, None]).all()


def keras_fit(spec):
    """With a loss whose gradient is -1, the weight counts the steps."""
    import tensorflow as tf
    keras = tf.keras
    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
        tf.train.ClusterSpec({job: spec[job] for job in ("ps", "worker")}), rpc_layer="grpc")
    with tf.distribute.ParameterServerStrategy(resolver).scope():
        model = keras.Sequential([keras.layers.Dense(1, use_bias=False, input_shape=[1],
                                                     kernel_initializer="zeros")])
        model.compile(keras.optimizers.legacy.SGD(1.0), loss=lambda _, output: -output)
    loops, steps_per_epoch = Loops(1), 4

    def end_epoch(*_):
        loops.stepped(0)
        model.stop_training = loops.is_over

    ones = tf.data.Dataset.from_tensors((tf.ones([1, 1]), tf.ones([1, 1]))).repeat()
    model.fit(ones, epochs=1 << 30, steps_per_epoch=steps_per_epoch, verbose=0,
              callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=end_epoch)])
    steps = loops.steps[0] * steps_per_epoch
    assert model.optimizer.iterations.numpy() == model.get_weights()[0].item() == steps


def streaming_eager(spec):
    """It keeps one stream open for its life, and copies tensors both ways."""
    import tensorflow as tf
    tf.config.experimental_connect_to_cluster(tf.train.ClusterSpec({"ps": spec["ps"]}))
    with tf.device(PS):
        total, kept = tf.Variable(0, dtype=tf.int64), tf.range(ROWS, dtype=tf.int64) * 2
    add = tf.function(lambda amount: total.assign_add(amount))
    loops = Loops(1)

    def step(count):
        with tf.device(PS):
            total.assign_add(1)
            assert add(tf.constant(2, tf.int64)).numpy() == 3 * (count + 1)

    loops.repeat(0, step)
    assert total.numpy() == 3 * loops.steps[0] and kept.numpy().sum() == ROWS * (ROWS - 1)


KINDS = {kind.__name__: kind for kind in (graph_mode, keras_fit, streaming_eager)}


def fail(error):
    traceback.print_exception(error.exc_value)
    os._exit(1)


if __name__ == "__main__":
    threading.excepthook = fail
    KINDS[sys.argv[1]](json.loads(sys.argv[2]))
    print("exact", flush=True)
    os._exit(0)  # A server in this process cannot be stopped.
