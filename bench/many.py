"""The peak memory and the CPU time for very many variables and nodes, on stock and the daemon."""

import tempfile
from collections.abc import Callable

import sized
import wire
from cluster import Cluster, Daemon, daemon_under_test
from cost import cpu_seconds, memory_mib


class Server(Daemon):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        cluster.start("ps")
        self.worker = wire.Worker(self.address)


Work = Callable[[Server, int], None]

SIZES: dict[Work, int] = {sized.saved_variables: 100_000, sized.nodes: 1_000_000}


def cost(daemon: str | None, work: Work) -> tuple[float, float]:
    """MiB at the peak above those of an idle server, and seconds of CPU."""
    with (tempfile.TemporaryDirectory(prefix="tw") as scratch,
          Cluster({"ps": 1}, ["ps"], scratch, daemon) as cluster):
        server = Server(cluster)
        pid = server.process.pid
        idle, cpu = memory_mib(pid, "VmHWM"), cpu_seconds(pid)
        work(server, SIZES[work])
        return memory_mib(pid, "VmHWM") - idle, cpu_seconds(pid) - cpu


def main() -> None:
    print(f"{'':36}{'stock':>10}{'daemon':>10}{'ratio':>8}")
    for work, size in SIZES.items():
        for unit, stock, ours in zip(("peak_mib", "cpu_seconds"), cost(None, work),
                                     cost(daemon_under_test(), work)):
            print(f"{f'{size}_{work.__name__}.{unit}':36}{stock:10.1f}{ours:10.1f}"
                  f"{stock / ours:8.2f}", flush=True)


if __name__ == "__main__":
    main()
