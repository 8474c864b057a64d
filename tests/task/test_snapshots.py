"""TensorFlow reads snapshots, and its own clients go on from them."""

import sys
import tempfile
from pathlib import Path

import pytest

from cluster import daemon_under_test, run_to_end


@pytest.mark.skipif(not daemon_under_test(), reason="stock tasks have no snapshots")
@pytest.mark.parametrize("program, mode", [("reconnecting.py", "graph"), ("going_on.py", "eager"),
                                           ("going_on.py", "strategy")])
def test_a_job_outlives_the_daemon(program, mode):
    with tempfile.TemporaryDirectory(prefix="tw") as scratch:
        run_to_end([sys.executable, Path(__file__).with_name(program), daemon_under_test(), scratch,
                    mode])
