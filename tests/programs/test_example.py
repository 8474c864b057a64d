"""The examples train, from a copy outside the checkout and with the daemon on PATH."""

import os
import re
import shutil
import sys

import pytest

from cluster import ROOT, daemon_under_test, run_to_end


def run_example(tmp_path, *name):
    daemon = daemon_under_test() or pytest.skip("the example starts the daemon itself")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    env = {**os.environ, "TF_PYTHON": sys.executable, "TENSORWORKERD": "",
           "PATH": f"{os.path.dirname(daemon)}:{os.environ['PATH']}"}
    return run_to_end([tmp_path / "examples/run", *name], env)


def test_loss_falls(tmp_path):
    output = run_example(tmp_path)
    losses = [float(loss) for loss in re.findall(r"^step +\d+ +loss (\S+)$", output, re.MULTILINE)]
    assert len(losses) > 2 and losses[-1] < losses[0] / 100, output


def test_endless_ids_fit_a_fixed_table(tmp_path):
    output = run_example(tmp_path, "endless_ids")
    lines = re.findall(r"^ids +(\S+) +rows +(\S+) +server +(\d+) MiB +loss (\S+)$", output, re.M)
    ids, rows, mib, loss = ([float(word) for word in column] for column in zip(*lines))
    half = len(lines) // 2
    assert ids[-1] > 10 * max(rows) and max(rows[half:]) < 1.1 * rows[half], output
    assert max(mib[half:]) < 1.2 * mib[half] and loss[-1] < loss[0] / 10, output
