"""What an operator does to a parameter server while real clients train. ROUNDS sets how often."""

import os
import shutil

import pytest

import busy_clients
from cluster import CACHE, until
from restarting import descriptors, family, footprint

ROUNDS = int(os.environ.get("ROUNDS", 100))

pytestmark = pytest.mark.skipif(
    not shutil.which("micromamba") and not (CACHE / "tf-2.15/installed").exists(),
    reason="TensorFlow 2.15 is installed with micromamba")


def test_no_step_fails_and_each_counts_once(start):
    task = start(jobs=busy_clients.JOBS)
    with busy_clients.Load(task.cluster) as load:
        for _ in range(ROUNDS):
            load.await_steps()
            assert task.ask("pause")["state"] == "paused"
            begun = task.ask("stats")["steps_begun"]
            task.until("status", lambda status: status["calls_held"])
            assert task.ask("stats")["steps_begun"] == begun
            task.ask("resume")

        def holdings():
            """The eager client's stream stays with the first process, and the others have gone."""
            until(lambda: len(family(task)) == 2)
            load.await_steps()
            model = task.ask("status")["memory_used_bytes"]
            return sum(map(descriptors, family(task))), footprint(task) - model

        seen = []
        for done in range(ROUNDS):
            load.await_steps()
            task.ask("restart")
            if done in (1, ROUNDS - 1):
                seen.append(holdings())
        (open_before, bytes_before), (open_after, bytes_after) = seen
        assert open_after <= open_before + 4  # A client may be between two connections.
        assert bytes_after < bytes_before + (16 << 20) or task.is_sanitized()
        assert task.ask("status")["restarts"] == ROUNDS
        load.finish()
    task.stop()
