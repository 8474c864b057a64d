"""TensorFlow reads snapshots, and a client's variables outlive the daemon."""

import sys
import tempfile
from pathlib import Path

import pytest

from cluster import daemon_under_test, run_to_end


@pytest.mark.skipif(not daemon_under_test(), reason="stock tasks have no snapshots")
def test_variables_survive_a_restart():
    with tempfile.TemporaryDirectory(prefix="tw") as scratch:
        run_to_end([sys.executable, Path(__file__).with_name("reconnecting.py"),
                    daemon_under_test(), scratch])
