"""The example trains, from a copy outside the checkout and with the daemon on PATH."""

import os
import re
import shutil
import sys

import pytest

from cluster import ROOT, daemon_under_test, run_to_end


def test_loss_falls(tmp_path):
    daemon = daemon_under_test() or pytest.skip("the example starts the daemon itself")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    env = {**os.environ, "TF_PYTHON": sys.executable, "TENSORWORKERD": "",
           "PATH": f"{os.path.dirname(daemon)}:{os.environ['PATH']}"}
    output = run_to_end([tmp_path / "examples/run"], env)
    losses = [float(loss) for loss in re.findall(r"^step +\d+ +loss (\S+)$", output, re.MULTILINE)]
    assert len(losses) > 2 and losses[-1] < losses[0] / 100, output
