"""A TensorFlow 1.14 worker, which is also the master, trains on the daemon, saves and restores."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from cluster import CACHE, ROOT, Cluster, daemon_under_test, run_to_end

PYTHON = ROOT / "tools/tf1-python"


@pytest.mark.skipif(not shutil.which("micromamba") and not (CACHE / "tf-1.14/installed").exists(),
                    reason="TensorFlow 1.14 is installed with micromamba, which is not on PATH")
def test_trains_saves_and_restores():
    subprocess.run([PYTHON, "-c", ""], check=True)
    with (tempfile.TemporaryDirectory(prefix="tw") as scratch,
          Cluster({"ps": 2, "worker": 1}, ["ps"], scratch, daemon_under_test()) as cluster):
        cluster.start("ps")
        result = Path(scratch, "result.json")
        run_to_end([PYTHON, "-W", "ignore", Path(__file__).with_name("tensorflow_1_14.py"),
                    json.dumps(cluster.spec), f"{scratch}/model", result])
        seen = json.loads(result.read_text())
    assert seen["version"] == "1.14.0"
    assert seen["losses"][-1] < seen["losses"][0] / 20
    assert seen["saved"]["global_step"] == 60
    assert seen["restored"] == seen["saved"] != seen["later"]
    assert seen["in_file"] == seen["saved"]["dense/hidden"]
    assert seen["replayed_losses"] == pytest.approx(seen["later_losses"], rel=1e-3)
