"""Several tasks for one test, with the daemons among them watched through their admin sockets."""

import json
import signal
import subprocess
import time
from pathlib import Path

import pytest

import cluster

DAEMON = cluster.daemon_under_test()
needs_daemon = pytest.mark.skipif(not DAEMON, reason="stock TensorFlow does not fuse")


def ask(socket, *words):
    command = [Path(DAEMON).with_name("tensorworkerctl"), "--socket", socket, "--json", *words]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def until(look, seconds=30):
    """The first true value that `look` returns."""
    deadline = time.monotonic() + seconds
    while not (seen := look()):
        assert time.monotonic() < deadline, "it never happened"
    return seen


class Daemons(cluster.Cluster):
    """Each job has one task, and is a daemon unless it is called "stock". At the end the daemons
    must stop in order, which is when a sanitized one reports its leaks."""

    def __init__(self, scratch, *jobs):
        super().__init__(dict.fromkeys(jobs, 1), set(jobs) - {"stock"}, scratch, DAEMON)

    def address(self, job):
        return self.spec[job][0]

    def ask(self, job, *words):
        return ask(self.admin_socket(job, 0), *words)

    def method(self, job, name):
        return next(row for row in self.ask(job, "stats")["methods"] if row["method"] == name)

    def peer(self, job, other):
        peers = self.ask(job, "peers")["peers"]
        return next(peer for peer in peers if peer["address"] == self.address(other))

    def pulling(self, job):
        """The names of the tensors that `job` has asked its peers for."""
        waits = self.ask(job, "waits")["waits"]
        return sorted(wait["tensor"] for wait in waits if wait["reason"] == "peer")

    def __exit__(self, failure, *_):
        try:
            for job in [job for job, _ in self.processes if job != "stock" and not failure]:
                assert self.kill(job, 0, signal.SIGTERM) == 0, self.log_tail(job, 0)
        finally:
            self.close()
