"""Programs under TensorFlow 2.15, the last with Estimator. Its build also has the profiler."""

import os
import shutil

import pytest

from cluster import CACHE, ROOT, SUPPORT, run_to_end

PROGRAMS = [*sorted(ROOT.glob("tests/programs/tf215/*.py")),
            ROOT / "tests/programs/eager_onednn.py"]


@pytest.mark.skipif(not shutil.which("micromamba") and not (CACHE / "tf-2.15/installed").exists(),
                    reason="TensorFlow 2.15 is installed with micromamba")
@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_program(path):
    environment = {**os.environ, "TF_VERSION": "2.15", "TF_PYTHON": ""}
    output = run_to_end([ROOT / "tools/tf-python", SUPPORT / "run_program.py", path], environment,
                        seconds=1200)
    assert "1 passed" in output
