"""A TensorFlow cluster on loopback whose tasks are stock servers or tensorworkerd.

Every Python test and benchmark starts its daemons with a Cluster, and operates one as a Daemon.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

SUPPORT = Path(__file__).resolve().parent
ROOT = SUPPORT.parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tensorworker"
STOCK_SERVER = """
import importlib.util, json, os, tensorflow as tf
if importlib.util.find_spec("tensorflow_recommenders_addons"):
    import tensorflow_recommenders_addons
c = json.loads(os.environ["TF_CONFIG"])
config = tf.compat.v1.ConfigProto.FromString(bytes.fromhex(os.environ["SERVER_CONFIG"]))
tf.distribute.Server(c["cluster"], job_name=c["task"]["type"], task_index=c["task"]["index"],
                     protocol="grpc", config=config).join()
"""
CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)

Task = tuple[str, int]
T = TypeVar("T")
_reserved: list[socket.socket] = []


def daemon_under_test() -> str | None:
    """The program that $TENSORWORKERD names. None for "stock", which tests stock against itself."""
    path = os.environ.get("TENSORWORKERD", str(ROOT / "build/tensorworkerd"))
    if path == "stock":
        return None
    if not os.access(path, os.X_OK):
        raise RuntimeError(f"{path} is not built: run make, or set TENSORWORKERD")
    return os.path.abspath(path)


def tool(name: str) -> Path:
    """A program that is built with the daemon under test."""
    return Path(daemon_under_test() or ROOT / "build/tensorworkerd").parent / name


def free_address() -> str:
    """An address that a server can listen on, and that the kernel hands to nobody else."""
    # A bound socket that does not listen keeps the port out of automatic assignment, while
    # SO_REUSEADDR still lets a server bind it by number.
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    _reserved.append(holder)
    return f"127.0.0.1:{holder.getsockname()[1]}"


def wait_for_port(address: str, process: subprocess.Popen[bytes], seconds: float = 180) -> None:
    host, port = address.rsplit(":", 1)
    deadline = time.monotonic() + seconds
    while process.poll() is None and time.monotonic() < deadline:
        try:
            return socket.create_connection((host, int(port)), timeout=1).close()
        except OSError:
            time.sleep(0.002)
    raise RuntimeError(f"nothing listens on {address} (exit status {process.poll()})")


def until(look: Callable[[], T], seconds: float = 120) -> T:
    """The first true value that `look` returns."""
    deadline = time.monotonic() + seconds
    while not (seen := look()):
        assert time.monotonic() < deadline, "it never happened"
    return seen


class ProgramFailed(Exception):
    pass


def run_to_end(command: Sequence[str | Path], env: Mapping[str, str] | None = None,
               seconds: float = 300) -> str:
    """What a client printed. Whatever it started and left behind is killed."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        client = subprocess.Popen(command, env=env, stdout=log, stderr=log, start_new_session=True)
        try:
            problem = f"exit status {client.returncode}" if client.wait(seconds) else ""
        except subprocess.TimeoutExpired:
            problem = f"no end in {seconds} s"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(client.pid, signal.SIGKILL)
            client.wait()
        log.seek(0)
        output = log.read()
    if problem:
        raise ProgramFailed(f"{problem}\n{output[-6000:]}")
    return output


class Cluster:
    """`jobs` maps a job to its number of tasks. Nothing runs until `start` is called.

    Tasks of the jobs in `under_test` run `daemon` (a path), or the stock server if it is None.
    With `tap`, the calls that those tasks receive are recorded in that folder.
    `on_crash`, if set, is told on another thread when a daemon dies of a fault.
    `launcher` gives the words that come before the command of a job's daemons.
    """

    def __init__(self, jobs: Mapping[str, int], under_test: Collection[str], scratch: str | Path,
                 daemon: str | None = None, tap: str | None = None) -> None:
        self.spec = {job: [free_address() for _ in range(count)] for job, count in jobs.items()}
        self.under_test, self.scratch = under_test, Path(scratch)
        self.daemon, self.tap = daemon, tap
        self.on_crash: Callable[[str], object] | None = None
        self.launcher: Callable[[str], list[str]] = lambda job: []
        self.processes: dict[Task, subprocess.Popen[bytes]] = {}
        self._taps: dict[Task, tuple[subprocess.Popen[bytes], str]] = {}

    def start(self, *jobs: str, server_config: bytes = b"", settings: str = "") -> None:
        """Start every task of `jobs`. `server_config` is a stock task's serialized ConfigProto,
        `settings` the text that says the same in the daemon's configuration file."""
        tasks = [(job, index) for job in jobs for index in range(len(self.spec[job]))]
        addresses = [self._spawn(*task, server_config, settings) for task in tasks]
        for task, address in zip(tasks, addresses):
            self._wait_for(task, address)

    def kill(self, job: str, index: int, how: int = signal.SIGKILL) -> int:
        process = self.processes.pop((job, index))
        process.send_signal(how)
        try:
            return process.wait(120)
        finally:
            process.kill()

    def stop(self, job: str, index: int) -> None:
        """A daemon must leave in order, which is when a sanitized one reports its leaks."""
        self.processes[job, index].terminate()
        status = self.processes[job, index].wait(120)
        assert status == 0, f"exit status {status}\n{self.log_tail(job, index)}"

    def stop_daemons(self) -> None:
        for task in [task for task in self.processes if self.daemon and task[0] in self.under_test]:
            self.stop(*task)

    def restart(self, job: str, index: int, server_config: bytes = b"", settings: str = "") -> None:
        if (job, index) in self.processes:
            self.kill(job, index)
        self._wait_for((job, index), self._spawn(job, index, server_config, settings))

    def admin_socket(self, job: str, index: int) -> Path:
        return self.scratch / f"{job}{index}.sock"

    def log_path(self, job: str, index: int) -> Path:
        return self.scratch / f"{job}{index}.log"

    def log_tail(self, job: str, index: int) -> str:
        return self.log_path(job, index).read_text(errors="replace")[-6000:]

    def close(self) -> None:
        for process in [*self.processes.values(), *(tap for tap, _ in self._taps.values())]:
            process.kill()
            process.wait()

    def __enter__(self) -> Cluster:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _wait_for(self, task: Task, address: str) -> None:
        try:
            wait_for_port(address, self.processes[task])
        except RuntimeError as error:
            raise RuntimeError(f"{error}\n{self.log_tail(*task)}") from None

    def _spawn(self, job: str, index: int, server_config: bytes, settings: str) -> str:
        spec = {name: list(addresses) for name, addresses in self.spec.items()}
        if self.tap and job in self.under_test:
            spec[job][index] = self._tapped(job, index, Path(self.tap))
        tf_config = json.dumps({"cluster": spec, "task": {"type": job, "index": index}})
        env = {**os.environ, "TF_CONFIG": tf_config, "SERVER_CONFIG": server_config.hex()}
        command = [sys.executable, "-c", STOCK_SERVER]
        if self.daemon and job in self.under_test:
            conf = self.scratch / f"{job}{index}.conf"
            storage = f'storage = {{ roots = [ "{self.scratch}" ]; }};\n'
            conf.write_text(f'admin = {{ socket = "{self.admin_socket(job, index)}"; }};\n'
                            f'{"" if "storage =" in settings else storage}{settings}\n')
            command = [*self.launcher(job), self.daemon, "--config", str(conf)]
        with open(self.log_path(job, index), "ab") as log:
            self.processes[job, index] = subprocess.Popen(command, env=env, stdout=log, stderr=log)
        if self.daemon and job in self.under_test:
            watched = (job, index), self.processes[job, index]
            threading.Thread(target=self._watch, args=watched, daemon=True).start()
        return spec[job][index]

    def _watch(self, task: Task, process: subprocess.Popen[bytes]) -> None:
        # WNOWAIT leaves the exit status for `process` to collect.
        with contextlib.suppress(ChildProcessError):
            end = os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
            if end and end.si_code != os.CLD_EXITED and end.si_status in CRASHES and self.on_crash:
                self.on_crash(f"the daemon {task} died of {signal.Signals(end.si_status).name}")

    def _tapped(self, job: str, index: int, folder: Path) -> str:
        if (job, index) not in self._taps:
            front, behind = self.spec[job][index], free_address()
            record = folder / f"{job}{index}.txt"
            tap = subprocess.Popen([sys.executable, SUPPORT / "wiretap.py", front, behind, record])
            self._taps[job, index] = tap, behind
            wait_for_port(front, tap)
        return self._taps[job, index][1]


class Daemon:
    """A daemon of a cluster, as its operator sees it."""

    def __init__(self, cluster: Cluster, job: str = "ps", index: int = 0) -> None:
        self.cluster, self.task = cluster, (job, index)
        self.address = cluster.spec[job][index]

    @property
    def process(self) -> subprocess.Popen[bytes]:
        return self.cluster.processes[self.task]

    def restart(self, settings: str = "") -> None:
        """Kills it first if it runs."""
        self.cluster.restart(*self.task, settings=settings)

    def stop(self) -> None:
        self.cluster.stop(*self.task)

    def log(self) -> str:
        return self.cluster.log_tail(*self.task)

    def command(self, *words: str | Path) -> list[str | Path]:
        return [tool("tensorworkerctl"), "--socket", self.cluster.admin_socket(*self.task), *words]

    def ctl(self, *words: str | Path, **options: Any) -> subprocess.CompletedProcess[str]:
        options.setdefault("timeout", 300)
        return subprocess.run(self.command(*words), capture_output=True, text=True, **options)

    def ask(self, *words: str | Path) -> Any:
        done = self.ctl("--json", *words)
        assert done.returncode == 0, f"{done.stderr}\n{self.log()}"
        return json.loads(done.stdout)

    def until(self, command: str, holds: Callable[[Any], object]) -> Any:
        deadline = time.monotonic() + 120
        while not holds(answer := self.ask(command)):
            assert time.monotonic() < deadline, answer
        return answer

    def reconfigure(self, old: str, new: str) -> None:
        path = self.cluster.admin_socket(*self.task).with_suffix(".conf")
        path.write_text(path.read_text().replace(old, new))
        self.ask("reload")


def method_in(stats: Any, name: str) -> Any:
    return next(method for method in stats["methods"] if method["method"] == name)
