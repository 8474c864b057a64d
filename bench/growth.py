"""How the daemon's CPU time and memory grow when one dimension of its work is ten times larger."""

import statistics
import tempfile
from collections.abc import Callable, Iterator

import sized
from cost import cpu_seconds, memory_mib
from task import Task

Work = Callable[[Task, int], None]

SIZES: dict[Work, int] = {sized.nodes: 20_000, sized.variables: 5_000, sized.rows: 200_000,
                          sized.pending_receives: 2_000}
FACTOR = 10
RUNS = 3


def cost(work: Work, size: int) -> tuple[float, float]:
    """Milliseconds of CPU, and MiB at the peak above those of an idle daemon."""
    with tempfile.TemporaryDirectory(prefix="tw") as scratch:
        task = Task(scratch, "")
        with task.cluster:
            pid = task.process.pid
            cpu, idle = cpu_seconds(pid), memory_mib(pid, "VmHWM")
            work(task, size)
            return (cpu_seconds(pid) - cpu) * 1e3, memory_mib(pid, "VmHWM") - idle


def figures() -> Iterator[tuple[str, list[float]]]:
    for work, size in SIZES.items():
        runs = [[cost(work, size), cost(work, FACTOR * size)] for _ in range(RUNS)]
        for index, unit in enumerate(("cpu_ms", "peak_mib")):
            yield (f"{size}_{work.__name__}.{unit}",
                   [statistics.median(each[index] for each in side) for side in zip(*runs)])


def main() -> None:
    print(f"{'':32}{'as named':>10}{f'{FACTOR} times':>10}{'growth':>8}")
    for name, (small, large) in figures():
        print(f"{name:32}{small:10.1f}{large:10.1f}{large / small:8.1f}", flush=True)


if __name__ == "__main__":
    main()
