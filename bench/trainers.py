"""Steps per second, and their 99th percentile, as trainers are added."""

import tempfile

import counting
import wire
from cluster import Cluster, daemon_under_test
from cost import Figure

NAME = "trainers"
COUNTS = (1, 8, 64, 512)
STEPS = 10_000


def figures() -> list[Figure]:
    with (tempfile.TemporaryDirectory(prefix="tw") as scratch,
          Cluster({"stock": 1, "ps": 1}, ["ps"], scratch, daemon_under_test()) as cluster):
        cluster.start("stock", "ps")
        workers = {address: wire.Worker(address) for [address] in cluster.spec.values()}
        targets = [(address, worker, counting.register(worker))
                   for address, worker in workers.items()]
        runs = {count: [counting.finish(counting.start_trainers(*target, count, STEPS))
                        for target in targets] for count in COUNTS}
    return [(f"{NAME}_{count}.{name}", [side[name] for side in sides])
            for count, sides in runs.items() for name in sides[0]]
