import contextlib
import os
import signal
import subprocess
import time

import pytest

from cluster import SUPPORT

os.environ["PYTHONPATH"] = str(SUPPORT)  # For the clients that tests start.

# SIGTERM ends a run as Ctrl-C does, so that the servers and clients it started end with it.
signal.signal(signal.SIGTERM, signal.default_int_handler)


@pytest.fixture
def start(tmp_path):
    """Starts a daemon with the given settings and two serving threads, as a task.Task."""
    from task import DAEMON, Task  # It imports TensorFlow, which the kernel tests do without.
    if not DAEMON:
        pytest.skip("needs the daemon")
    tasks = []

    def start(settings="", jobs=None):
        # On two cores the default is one thread, which would hide races between them.
        if "server = {" not in settings:
            settings += "server = { };"
        if "serving_threads" not in settings:
            settings = settings.replace("server = {", "server = { serving_threads = 2;")
        tasks.append(Task(tmp_path, settings, jobs))
        return tasks[-1]
    yield start
    for task in tasks:
        task.cluster.close()


class OddDisk:
    """Works the switches of odd_disk.c."""

    def __init__(self, folder):
        self.folder = folder

    @contextlib.contextmanager
    def being(self, trouble, after=0):
        (self.folder / trouble).write_bytes(bytes(after))
        try:
            yield
        finally:
            (self.folder / trouble).unlink()

    def await_victim(self):
        deadline = time.monotonic() + 120
        while not (self.folder / "waiting").exists():
            assert time.monotonic() < deadline
            time.sleep(0.002)


@pytest.fixture
def odd_disk(tmp_path_factory, monkeypatch):
    """For daemons that are started afterwards."""
    folder = tmp_path_factory.mktemp("disk")
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", folder / "odd_disk.so",
                    SUPPORT / "preload/odd_disk.c"], check=True)
    monkeypatch.setenv("LD_PRELOAD", str(folder / "odd_disk.so"))
    monkeypatch.setenv("ODD_DISK", str(folder))
    monkeypatch.setenv("ASAN_OPTIONS", "verify_asan_link_order=0")
    return OddDisk(folder)
