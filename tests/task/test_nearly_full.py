"""State that fills 85% of server.memory_limit can be trained, saved, restored and restarted."""

import sys
import tempfile
from pathlib import Path

import pytest

from cluster import daemon_under_test, run_to_end


@pytest.mark.skipif(not daemon_under_test(), reason="stock tasks have no memory limit")
@pytest.mark.parametrize("kind", ["huge", "many", "table"])
@pytest.mark.parametrize("mode", ["graph", "strategy"])
def test_a_model_of_most_of_the_memory(mode, kind):
    with tempfile.TemporaryDirectory(prefix="tw") as scratch:
        print(run_to_end([sys.executable, Path(__file__).with_name("nearly_full.py"),
                          mode, kind, scratch],
                         seconds=600))
