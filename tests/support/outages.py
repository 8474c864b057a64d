"""Stops and starts under a client that catches UnavailableError and changes nothing else, and the
one error that stock TensorFlow brings on itself."""

import sys
import time
from collections.abc import Callable
from typing import TypeVar

import tensorflow as tf

from cluster import Cluster, Daemon

T = TypeVar("T")


def keeping(folder: object) -> str:
    return f'drain = {{ snapshot = "{folder}"; preemption_grace = "0s"; }};'


def patiently(attempt: Callable[[], T]) -> T:
    """Tries again for as long as gRPC takes to connect again."""
    deadline = time.monotonic() + 60
    while True:
        try:
            return attempt()
        except tf.errors.UnavailableError:
            assert time.monotonic() < deadline
            time.sleep(0.02)


def despite_repeated_ids(step: Callable[[], T]) -> T:
    """TensorFlow's master draws request ids from a seed of 32 bits, so in some 100,000 steps one
    repeats. Any server then refuses that step before it has run."""
    try:
        return step()
    except tf.errors.AbortedError as error:
        if "was received twice" not in error.message:
            raise
        print(f"Once more, after: {error.message}", file=sys.stderr)
        return step()


def stop_and_start(cluster: Cluster, meanwhile: Callable[[], object] | None = None) -> None:
    """For task 0 of "ps", whose snapshot is `last`. `meanwhile` must find the task unavailable."""
    cluster.stop("ps", 0)
    if meanwhile:
        try:
            meanwhile()
            raise AssertionError("it succeeded without the task")
        except tf.errors.UnavailableError:
            pass
    start_again(cluster)


def start_again(cluster: Cluster) -> None:
    """Kills the task first if it runs."""
    cluster.restart("ps", 0, settings=keeping(cluster.scratch / "last"))
    # The port is bound before the snapshot is read, and this is answered only afterwards.
    Daemon(cluster).ask("status")
