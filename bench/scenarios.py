"""The steps that the benchmark times. Each takes a parameter server's device and a folder."""

import math
import random
from collections.abc import Callable
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from floor import Floor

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


class Traffic(NamedTuple):
    """What a scenario moves: float tensors of one shape to the trainer, and bytes from it."""

    pulls: int
    shape: list[int]
    pushed_bytes: int = 0


TRAFFIC = {
    "pull_scalar": Traffic(1, []),
    "pull_200_small": Traffic(200, [256]),
    "pull_64mib": Traffic(1, [4096, 4096]),
    "dense_adam_16mib": Traffic(0, [], 16 << 20),
    "embedding_adagrad": Traffic(1, [BATCH, WIDTH], BATCH * (WIDTH * 4 + 8)),
}


def floor_step(floor: Floor, device: str, traffic: Traffic,
               session: tf.Session) -> Callable[[], object]:
    """The scenario's calls and bytes without its arithmetic. The floor calls nobody, so what a task
    would pull from the trainer is pushed to it."""
    floor.answer_as_worker("RecvTensor", tensor=dict(
        dtype="DT_FLOAT", tensor_shape=dict(dim=[dict(size=size) for size in traffic.shape]),
        tensor_content=random.randbytes(4 * math.prod(traffic.shape))))
    with tf.device(device):
        nothing = tf.no_op()
    pulls = _pulled(*(_variable(device, traffic.shape) for _ in range(traffic.pulls)))
    pull = session.make_callable(pulls if traffic.pulls else nothing)
    pushed = bytes(traffic.pushed_bytes)

    def step() -> None:
        pull()
        if pushed:
            floor.push(pushed)

    return step
