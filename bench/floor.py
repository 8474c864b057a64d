"""Runs bench/floor.c, the bare gRPC server, and makes it pass for a TensorFlow task."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import grpc

import schema
from cluster import free_address, tool, wait_for_port
from program_host import OPTIONS


class Floor:
    def __init__(self, address: str, process: subprocess.Popen[bytes]) -> None:
        self.address, self.pid = address, process.pid
        wait_for_port(address, process)
        self._channel = grpc.insecure_channel(address, OPTIONS)

    def push(self, request: bytes) -> None:
        self._channel.unary_unary("/any/Push")(request)

    def answer(self, method: str, reply: bytes) -> None:
        self._channel.unary_unary(f"/floor/{method}")(reply)

    def answer_as_worker(self, method: str, **fields: object) -> None:
        _, response, _ = schema.method(f"/tensorflow.WorkerService/{method}")
        self.answer(method, response(**fields).SerializeToString())

    def play(self, job: str) -> None:
        """From now on a master takes it for task 0 of `job`, on which every step succeeds."""
        self.answer_as_worker("GetStatus", device_attributes=[dict(
            name=f"/job:{job}/replica:0/task:0/device:CPU:0", device_type="CPU", incarnation=1)])
        self.answer_as_worker("RegisterGraph", graph_handle="any")


@contextmanager
def running_floor(address: str | None = None) -> Iterator[Floor]:
    address = address or free_address()
    with subprocess.Popen([tool("bench/floor"), address]) as process:
        try:
            yield Floor(address, process)
        finally:
            process.kill()
