"""What the tests and the benchmark of `tensorworkerctl restart` look at: a daemon's processes."""

import contextlib
import socket
from pathlib import Path

import http2
from cluster import Daemon, until

PF_FORKNOEXEC = 0x40


def family(daemon: Daemon) -> list[int]:
    """The process that the launcher started, and then its children."""
    pid = daemon.process.pid
    return [pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]


def stat_fields(pid: int) -> list[str]:
    """Those after the name."""
    return Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1].split()


def is_running(pid: int) -> bool:
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return stat_fields(pid)[0] != "Z"
    return False


def has_own_memory(pid: int) -> bool:
    """Between posix_spawn's clone and its exec, a child shows its parent's memory as its own."""
    return not int(stat_fields(pid)[6]) & PF_FORKNOEXEC


def descriptors(pid: int) -> int:
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))


def anonymous_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0]) << 10


def private_bytes(daemon: Daemon) -> int:
    total = 0
    for pid in family(daemon):
        with contextlib.suppress(OSError, IndexError):  # It may be on its way out.
            total += anonymous_bytes(pid) if has_own_memory(pid) else 0
    return total


def footprint(daemon: Daemon) -> int:
    """The private memory of all its processes, and the files in memory that they have open.

    Pages move from the one to the other while this looks, and must not be counted in both."""
    before, files = private_bytes(daemon), {}
    for pid in family(daemon):
        with contextlib.suppress(OSError):
            for link in Path(f"/proc/{pid}/fd").iterdir():
                if str(link.readlink()).startswith("/memfd:"):
                    file = link.stat()
                    files[file.st_ino] = file.st_blocks * 512
    return min(before, private_bytes(daemon)) + sum(files.values())


def dismissed_client(daemon: Daemon) -> socket.socket:
    """Connects, restarts the daemon, and reads all that the old process has to say."""
    client = http2.connect(daemon.address)
    frames = http2.frames(client)
    next(frames)
    daemon.ask("restart")
    for kind, payload in frames:
        if kind == http2.PING:
            client.sendall(http2.frame(http2.PING, http2.ACK, 0, payload))
    return client


def await_rest(daemon: Daemon) -> None:
    """Until the tensors have left shared memory, and retired processes have gone."""
    daemon.until("status", lambda status: not status["memory_shared_bytes"])
    until(lambda: len(family(daemon)) == 2)
