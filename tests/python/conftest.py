import shutil
import sys

import pytest

from cluster import ROOT, daemon_under_test, tool
from installed import User


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A folder with the package, laid out as in a wheel, around the programs under test."""
    if not daemon_under_test():
        pytest.skip("needs the daemon")
    folder = tmp_path_factory.mktemp("site")
    shutil.copytree(ROOT / "python/tensorworker", folder / "tensorworker")
    (folder / "tensorworker/bin").symlink_to(tool("tensorworkerd").parent)
    return folder


@pytest.fixture
def user(site, tmp_path_factory):
    with User(sys.executable, tool("tensorworkerctl"), tmp_path_factory.mktemp("home"),
              PYTHONPATH=str(site)) as user:
        yield user
