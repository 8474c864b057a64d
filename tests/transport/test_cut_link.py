"""Training across network namespaces, through the loss of a link."""

import subprocess
import sys
from pathlib import Path

import pytest

from cluster import run_to_end
from fusing import DAEMON, needs_daemon

# The client is root only in these, and whatever it makes in them goes when it ends.
PRIVATE = ["unshare", "--user", "--map-root-user", "--mount", "--net"]
TRIAL = "mount -t tmpfs none /run && ip netns add trial && ip link add name one type veth"


@needs_daemon
def test_a_cut_link_is_an_error_and_training_goes_on_when_it_is_back(tmp_path):
    trial = subprocess.run(["env", *PRIVATE, "sh", "-c", TRIAL], capture_output=True, text=True)
    if trial.returncode:
        pytest.skip(f"cannot make network namespaces: {trial.stderr.strip()}")
    client = Path(__file__).with_name("cut_link.py")
    assert "recovered" in run_to_end([*PRIVATE, sys.executable, client, DAEMON, tmp_path])
