"""What the program cache costs, beside a bare gRPC server that replies from a fixed buffer.

    make bench-programs

CPU is the server's own, for one fetch of 64 MiB, as the median of rounds that alternate. The delay
is that of a small call to the task's port while four clients keep fetching.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from multiprocessing.synchronize import Barrier
from pathlib import Path

from cluster import daemon_under_test
from cost import cpu_seconds, memory_mib
from floor import running_floor
from program_host import Client, Host, request

MIB = 1 << 20
SIZE = 64 * MIB
FETCHES_PER_ROUND, CROWD, SMALL_CALL_SECONDS = 4, 32, 2
REQUEST = request("large:0")

Figure = tuple[str, float]


def fetch(client: Client) -> None:
    if len(client.start(REQUEST).result()) < SIZE:
        raise RuntimeError("a reply is too short")


def cpu_ms(client: Client, pid: int) -> float:
    before = cpu_seconds(pid)
    for _ in range(FETCHES_PER_ROUND):
        fetch(client)
    return (cpu_seconds(pid) - before) / FETCHES_PER_ROUND * 1e3


def cpu_beside_floor(host: Host, rounds: int) -> Iterator[Figure]:
    with running_floor() as floor:
        floor.answer("GetTpuProgram", os.urandom(SIZE))
        bare = Client(floor.address)
        _warm_up, *costs = [(cpu_ms(bare, floor.pid), cpu_ms(host.client, host.process.pid))
                            for _ in range(rounds + 1)]
    yield "fetch_64mib.floor_cpu_ms", statistics.median(least for least, _ in costs)
    yield "fetch_64mib.daemon_cpu_ms", statistics.median(ours for _, ours in costs)
    yield "fetch_64mib.daemon_over_floor", statistics.median(ours / least for least, ours in costs)


def copies_in_a_crowd(host: Host, empty_mib: float) -> Iterator[Figure]:
    clients = [Client(host.address) for _ in range(CROWD)]
    calls = [client.start(REQUEST) for client in clients]
    at_once = 0
    while not all(call.done() for call in calls):
        at_once = max(at_once, host.ask("stats")["program_calls_in_flight"])
        time.sleep(0.05)
    if any(len(call.result()) < SIZE for call in calls):
        raise RuntimeError("a reply is too short")
    yield f"fetch_{CROWD}.seen_at_once", at_once
    peak_mib = memory_mib(host.process.pid, "VmHWM")
    yield f"fetch_{CROWD}.copies_in_memory", (peak_mib - empty_mib) * MIB / SIZE


def keep_fetching(address: str, started: Barrier) -> None:
    client = Client(address)
    fetch(client)
    started.wait()
    while True:
        fetch(client)


def small_call_ms(host: Host, fetch_from: str, count: int) -> float:
    """The fetchers are processes, since threads would make the small call wait for Python."""
    context = multiprocessing.get_context("spawn")
    started = context.Barrier(count + 1)
    fetchers = [context.Process(target=keep_fetching, args=(fetch_from, started), daemon=True)
                for _ in range(count)]
    get_status = Client(host.address).channel.unary_unary("/tensorflow.WorkerService/GetStatus")
    get_status(b"")
    for fetcher in fetchers:
        fetcher.start()
    started.wait(120)
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < SMALL_CALL_SECONDS:
        get_status(b"")
        calls += 1
    for fetcher in fetchers:
        fetcher.kill()
        fetcher.join()
    return elapsed / calls * 1e3


def figures(daemon: str, rounds: int) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory(prefix="tw") as scratch:
        host = Host(daemon, Path(scratch))
        with host.cluster:
            host.start('listen = "127.0.0.1:0";')
            own_port = host.status["program_address"]
            empty_mib = memory_mib(host.process.pid, "VmRSS")
            host.put("large", os.urandom(SIZE))
            yield from cpu_beside_floor(host, rounds)
            yield from copies_in_a_crowd(host, empty_mib)
            yield "small_call.idle_ms", small_call_ms(host, host.address, 0)
            yield "small_call.shared_port_ms", small_call_ms(host, host.address, 4)
            yield "small_call.own_port_ms", small_call_ms(host, own_port, 4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--json", action="store_true", help="print {figure: value}")
    parser.add_argument("--rounds", type=int, default=9, help="rounds of fetches (default: 9)")
    args = parser.parse_args()
    daemon = daemon_under_test()
    if not daemon:
        parser.exit(message="stock TensorFlow has no program cache to measure\n")
    measured = figures(daemon, max(args.rounds, 1))
    if args.json:
        print(json.dumps(dict(measured)))
        return
    for name, value in measured:
        print(f"{name:34}{value:8.2f}", flush=True)


if __name__ == "__main__":
    main()
