"""The steps that the benchmark times. Each takes a parameter server's device and a folder."""

from collections.abc import Callable

import tensorflow.compat.v1 as tf

TRAINER = "/job:worker/task:0"
ROWS, WIDTH, BATCH = 1_000_000, 64, 8192

Scenario = Callable[[str, str], tf.Operation]


def _variable(ps: str, shape: list[int]) -> tf.Variable:
    with tf.device(ps):
        return tf.Variable(tf.random.uniform(shape, seed=1), use_resource=True)


def _pulled(*variables: tf.Variable) -> tf.Operation:
    with tf.device(TRAINER):
        return tf.group(*(tf.identity(variable) for variable in variables))


def pull_scalar(ps: str, _: str) -> tf.Operation:
    return _pulled(_variable(ps, []))


def pull_200_small(ps: str, _: str) -> tf.Operation:
    return _pulled(*(_variable(ps, [256]) for _ in range(200)))


def pull_64mib(ps: str, _: str) -> tf.Operation:
    return _pulled(_variable(ps, [4096, 4096]))


def dense_adam_16mib(ps: str, _: str) -> tf.Operation:
    weights = _variable(ps, [2048, 2048])
    with tf.device(TRAINER):
        gradient = tf.Variable(tf.random.uniform([2048, 2048]), use_resource=True).read_value()
    with tf.device(ps):
        return tf.train.AdamOptimizer().apply_gradients([(gradient, weights)])


def embedding_adagrad(ps: str, _: str) -> tf.Operation:
    table = _variable(ps, [ROWS, WIDTH])
    with tf.device(TRAINER):
        ids = tf.random.uniform([BATCH], maxval=ROWS, dtype=tf.int64)
    with tf.device(ps):
        rows = tf.gather(table, ids)
    with tf.device(TRAINER):
        gradient = tf.IndexedSlices(rows * 0.01, ids)
    with tf.device(ps):
        return tf.train.AdagradOptimizer(0.1).apply_gradients([(gradient, table)])


def save_256mb(ps: str, scratch: str) -> tf.Operation:
    table = _variable(ps, [ROWS, WIDTH])
    with tf.device(ps):
        return tf.raw_ops.SaveV2(prefix=f"{scratch}/saved", tensor_names=["table"],
                                 shape_and_slices=[""], tensors=[table])


SCENARIOS: dict[str, Scenario] = {
    scenario.__name__: scenario for scenario in
    (pull_scalar, pull_200_small, pull_64mib, dense_adam_16mib, embedding_adagrad, save_256mb)
}
