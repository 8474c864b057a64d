"""A cluster that changes: tasks added, killed and replaced, contexts renewed and expired."""

import contextlib
import time

import tensorflow as tf
from tensorflow.python.eager import context, executor

JOBS = {"ps": 2, "worker": 1, "client": 3}
UNDER_TEST = ("ps",)
PS0, PS1 = (f"/job:ps/replica:0/task:{index}" for index in range(2))


def server_def(cluster, count, port=0):
    """Each new context needs a client port of its own."""
    jobs = {"client": [cluster.spec["client"][port]], "ps": cluster.spec["ps"][:count]}
    return tf.train.ServerDef(cluster=tf.train.ClusterSpec(jobs).as_cluster_def(),
                              job_name="client", protocol="grpc")


def variable_on(task, value):
    """A function call can overtake the assignment, on stock tasks too, so this waits for it."""
    with tf.device(task):
        variable = tf.Variable(value)
    variable.numpy()
    return variable


def error_of(action):
    """On a stream, the client reports either the error or, if slower, its own about the handle."""
    try:
        with context.executor_scope(executor.new_executor(False, enable_streaming_enqueue=False)):
            action()
    except tf.errors.OpError as error:
        return type(error).__name__
    raise AssertionError("no error was raised")


@contextlib.contextmanager
def lasting(seconds):
    end = time.monotonic() + seconds
    yield
    time.sleep(max(0, end - time.monotonic()))


@tf.function
def pour(source, target):
    return target.assign_add(source.assign_add([1.0, 1.0]))


def updates(cluster):
    context.ensure_initialized()
    context.context().set_server_def(server_def(cluster, 1), keep_alive_secs=3)
    kept = variable_on(PS0, [1.0, 2.0])
    results = {"one_task": pour(kept, variable_on(PS0, [0.0, 0.0])).numpy()}

    context.update_server_def(server_def(cluster, 2))
    lost = variable_on(PS1, [10.0, 20.0])
    results["added"] = pour(kept, lost).numpy()
    alive = [context.check_alive(PS0), context.check_alive(PS1)]

    cluster.kill("ps", 1)
    alive += [context.check_alive(PS0), context.check_alive(PS1)]
    results["killed"] = error_of(lost.numpy)
    with lasting(4.5):  # Only the client's keep-alive calls hold the context meanwhile.
        cluster.restart("ps", 1)
    while not context.check_alive(PS1):
        time.sleep(0.1)
    context.update_server_def(server_def(cluster, 2))
    results["replaced"] = pour(kept, variable_on(PS1, [100.0, 200.0])).numpy()
    results["stale"] = error_of(lost.numpy)

    context.update_server_def(server_def(cluster, 1))
    results["removed"] = pour(kept, variable_on(PS0, [0.0, 0.0])).numpy()
    assert alive == [True, True, True, False] and results["removed"].tolist() == [5, 6]

    with lasting(1.5):
        context.context().set_server_def(server_def(cluster, 2, port=1), keep_alive_secs=600)
        source, target = variable_on(PS0, [3.0, 4.0]), variable_on(PS1, [5.0, 6.0])
        results["new_context"] = pour(source, target).numpy()
    return results


def expiry(cluster):
    """The next keep-alive call is minutes away, as the last context asked, so this one lapses."""
    context.context().set_server_def(server_def(cluster, 2, port=2), keep_alive_secs=1)
    with lasting(3.5):
        cluster.start("worker")
    return {"expired": error_of(lambda: variable_on(PS0, 1.0).numpy())}


def failures_in_training(cluster):
    context._reset_context()
    spec = tf.train.ClusterSpec({job: cluster.spec[job] for job in ("ps", "worker")})
    strategy = tf.distribute.ParameterServerStrategy(
        tf.distribute.cluster_resolver.SimpleClusterResolver(spec, rpc_layer="grpc"))
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    with strategy.scope():
        source, target = tf.Variable([1.0, 2.0]), tf.Variable([0.0, 0.0])

    def train():
        return [coordinator.schedule(pour, (source, target)).fetch() for _ in range(3)]

    results = {"before_restart": train()}
    cluster.restart("worker", 0)
    results["after_restart"] = train()
    assert source.numpy().tolist() == [7, 8]
    cluster.kill("ps", 1)
    results["ps_killed"] = error_of(train)
    return results


def run(cluster):
    cluster.start("ps")
    return updates(cluster) | expiry(cluster) | failures_in_training(cluster)
