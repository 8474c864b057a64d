"""Steps per second, their 99th percentile and the server's CPU for each, as trainers are added."""

import json
import statistics
import tempfile
from typing import Any

import counting
import wire
from cluster import Cluster, daemon_under_test
from cost import Figure, cpu_seconds
from floor import running_floor

NAME = "trainers"
STEPS = {1: 2000, 8: 4000, 64: 4000, 512: 10_000}  # by the number of trainers
ROUNDS_PER_RUN = 3  # A run is about that much longer than a round of another scenario.


class Server:
    def __init__(self, address: str, pid: int) -> None:
        self.address, self.pid, self.worker = address, pid, wire.Worker(address)
        self.graph = counting.register(self.worker)

    def run(self, trainers: int) -> dict[str, Any]:
        steps = STEPS[trainers]
        load = counting.start_trainers(self.address, self.worker, self.graph, trainers, steps)
        with load:
            load.stdout.readline()  # Connecting is not part of a step.
            before = cpu_seconds(self.pid)
            measured = json.loads(load.stdout.readline())
            return {**measured, "cpu_us": (cpu_seconds(self.pid) - before) / steps * 1e6}


def figures(rounds: int) -> list[Figure]:
    with (tempfile.TemporaryDirectory(prefix="tw") as scratch, running_floor() as floor,
          Cluster({"stock": 1, "ps": 1}, ["ps"], scratch, daemon_under_test()) as cluster):
        cluster.start("stock", "ps")
        floor.play("floor")
        servers = [Server(address, cluster.processes[job, 0].pid)
                   for job, [address] in cluster.spec.items()] + [Server(floor.address, floor.pid)]
        runs = [{count: [server.run(count) for server in servers] for count in STEPS}
                for _ in range(max(rounds // ROUNDS_PER_RUN, 1))]
    return [(f"{NAME}_{count}.{name}", [statistics.median(run[count][side][name] for run in runs)
                                        for side in range(len(servers))])
            for count in STEPS for name in runs[0][count][0]]
