"""The cluster of the fusion tests."""

import pytest

import cluster

DAEMON = cluster.daemon_under_test()
needs_daemon = pytest.mark.skipif(not DAEMON, reason="stock TensorFlow does not fuse")


class Daemons(cluster.Cluster):
    """Each job has one task, and is a daemon unless it is called "stock"."""

    def __init__(self, scratch, *jobs):
        super().__init__(dict.fromkeys(jobs, 1), set(jobs) - {"stock"}, scratch, DAEMON)

    def address(self, job):
        return self.spec[job][0]

    def ask(self, job, *words):
        return cluster.Daemon(self, job).ask(*words)

    def method(self, job, name):
        return cluster.method_in(self.ask(job, "stats"), name)

    def peer(self, job, other):
        peers = self.ask(job, "peers")["peers"]
        return next(peer for peer in peers if peer["address"] == self.address(other))

    def pulling(self, job):
        """The names of the tensors that `job` has asked its peers for."""
        waits = self.ask(job, "waits")["waits"]
        return sorted(wait["tensor"] for wait in waits if wait["reason"] == "peer")

    def __exit__(self, failure, *_):
        try:
            if not failure:
                self.stop_daemons()
        finally:
            self.close()
