"""What a step costs its parameter server."""

import ctypes
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

ROUND_SECONDS = 0.2

Figure = tuple[str, list[float]]  # A name, then stock's value, the daemon's and maybe the floor's.


class Cost(NamedTuple):
    wall_us: float
    cpu_us: float


def cpu_seconds(pid: int) -> float:
    clock = ctypes.c_int()
    if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, f"process {pid} has no CPU clock")
    return time.clock_gettime(clock.value)


def memory_mib(pid: int, field: str) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def one_round(step: Callable[[], object], pid: int) -> Cost:
    steps, cpu, start = 0, cpu_seconds(pid), time.perf_counter()
    while time.perf_counter() - start < ROUND_SECONDS:
        step()
        steps += 1
    return Cost((time.perf_counter() - start) / steps * 1e6, (cpu_seconds(pid) - cpu) / steps * 1e6)


def take_turns(name: str, steps: Sequence[Callable[[], object]], pids: list[int],
               count: int) -> list[Figure]:
    """Runs each server's step for `count` rounds, in turn, and gives the medians."""
    _warm_up, *rounds = [list(map(one_round, steps, pids)) for _ in range(count + 1)]
    return [(f"{name}.{field}", [statistics.median(getattr(cost, field) for cost in costs)
                                 for costs in zip(*rounds)]) for field in Cost._fields]
