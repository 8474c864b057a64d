"""Remote eager execution on two servers: ops, copies, functions, errors, sync and async."""

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context

JOBS = {"ps": 2}
UNDER_TEST = ("ps",)
PS0, PS1 = (f"/job:ps/replica:0/task:{index}/device:CPU:0" for index in range(2))
LOCAL = "/job:localhost/replica:0/task:0/device:CPU:0"
A, B = np.random.default_rng(0).normal(size=(2, 8, 8)).astype(np.float32)


def on(device, function, *args, **kwargs):
    with tf.device(device):
        return function(*args, **kwargs)


def error_of(action):
    try:
        result = action()
        if context.is_async():
            context.async_wait()
        result.numpy()
    except tf.errors.OpError as error:
        context.async_clear_error()
        return type(error).__name__
    raise AssertionError("no error was raised")


def variables_and_ops():
    with tf.device(PS0):
        weights, steps = tf.Variable(A), tf.Variable(0, dtype=tf.int64)
        for _ in range(20):
            weights.assign_sub(0.1 * weights)
            steps.assign_add(1)
        weights.scatter_add(tf.IndexedSlices(B[:3], [1, 5, 1]))
        rows = tf.gather(weights, [5, 0])
        left, right = tf.split(tf.matmul(weights, B), 2, axis=1)
        total = tf.reduce_sum(left * right, axis=0)
    assert weights.device == total.device == PS0 and total.shape == [4] and steps.numpy() == 20
    return {"weights": weights.numpy(), "rows": rows.numpy(), "total": total.numpy()}


def copies():
    values = {"float": A, "int32": np.arange(5, dtype=np.int32), "bool": A > 0, "empty": A[:0],
              "string": np.array([b"", b"remote"], object),
              "large": np.arange(1 << 20, dtype=np.float32)}
    results = {}
    for name, value in values.items():
        there = on(PS0, tf.identity, on(LOCAL, tf.constant, value))
        further = on(PS1, tf.identity, there)
        back = on(LOCAL, tf.identity, further)
        assert (there.device, further.device, back.device) == (PS0, PS1, LOCAL)
        np.testing.assert_array_equal(back.numpy(), value)
        results[name] = back.numpy()[-8:]
    results["mixed"] = on(PS1, tf.add, on(PS0, tf.square, A), on(PS1, tf.negative, B)).numpy()
    return results


def multi_device_function():
    first, second = on(PS0, tf.Variable, A), on(PS1, tf.Variable, B)

    @tf.function
    def step(x):
        hidden = on(PS0, lambda: tf.tanh(x @ first))
        output = on(PS1, tf.matmul, hidden, second)
        first.assign_sub(0.01 * output)
        second.assign_add(0.01 * hidden)
        return output, tf.reduce_mean(output)

    x, means = tf.constant(A), []
    # An async client deadlocks when it turns to another task after a remote call with inputs from
    # elsewhere.
    for caller in (LOCAL, LOCAL) if context.is_async() else (LOCAL, LOCAL, PS0, PS0, PS1):
        x, mean = on(caller, step, x)
        means.append(mean.numpy())
    assert not np.allclose(first.numpy(), A)
    return {"means": means, "first": first.numpy(), "second": second.numpy()}


def control_flow():
    calls = on(PS1, tf.Variable, 0, dtype=tf.int64)

    @tf.function
    def collatz(n):
        steps = tf.constant(0, tf.int64)
        while n > 1:
            n = tf.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1)
            steps += 1
        calls.assign_add(1)
        return steps

    steps = [on(PS1, collatz, tf.constant(n, tf.int64)).numpy() for n in (1, 6, 27)]
    assert steps == [0, 8, 111] and calls.numpy() == 3
    return {"steps": steps}


def errors():
    table = on(PS0, tf.Variable, A)

    @tf.function
    def look_up(ids):
        return on(PS1, tf.reduce_sum, tf.gather(table, ids))

    def read_uninitialized():
        with tf.device(PS0):
            handle = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[], shared_name="unassigned")
            return tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32)

    results = {}
    for name, action in {"shapes": lambda: on(PS0, tf.matmul, A, B[:3]),
                         "index": lambda: tf.gather(table, [8]),
                         "function": lambda: look_up(tf.constant([0, 99])),
                         "uninitialized": read_uninitialized}.items():
        results[name] = error_of(action)
        table.assign_add(tf.ones_like(A)).numpy()  # Or the next function could overtake it.
    np.testing.assert_allclose(look_up(tf.constant([0, 1])), (A[:2] + 4).sum(), rtol=1e-5)
    return {**results, "table": table.numpy()}


def run(cluster):
    cluster.start("ps")
    tf.config.experimental_connect_to_cluster(tf.train.ClusterSpec(cluster.spec))
    results = {"devices": sorted(device.name for device in tf.config.list_logical_devices("CPU"))}
    for mode in ("sync", "async"):
        tf.config.experimental.set_synchronous_execution(mode == "sync")
        for part in (variables_and_ops, copies, multi_device_function, errors, control_flow):
            results |= {f"{mode}/{part.__name__}/{name}": value for name, value in part().items()}
    return results
