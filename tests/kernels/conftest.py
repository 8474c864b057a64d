"""The fixtures of the kernel tests. harness/__init__.py explains them."""

import contextlib
import tempfile
import zlib
from pathlib import Path

import numpy as np
import pytest

from cluster import daemon_under_test
from harness import Case
from harness.servers import Servers

HERE = Path(__file__).resolve().parent


@pytest.fixture(scope="session")
def servers():
    with tempfile.TemporaryDirectory(prefix="tw") as scratch, pytest.MonkeyPatch.context() as patch:
        # Stock turns oneDNN on by itself on some processors, and then treats edge cases otherwise.
        patch.setenv("TF_ENABLE_ONEDNN_OPTS", "0")
        with contextlib.closing(Servers(Path(scratch), daemon_under_test())) as pair:
            yield pair


@pytest.fixture
def g(servers):
    servers.ensure_running()
    with tempfile.TemporaryDirectory(dir=servers.scratch) as scratch:
        with contextlib.closing(Case(servers, Path(scratch))) as case:
            yield case


@pytest.fixture
def own(servers, tmp_path):
    """A daemon to mistreat, beside the usual stock server."""
    pair = Servers(tmp_path, daemon_under_test() or pytest.skip("needs the daemon"))
    pair.stock = servers.stock
    pair.ensure_running()
    with pair.daemon.cluster:
        yield pair
        pair.daemon.cluster.stop_daemons()


@pytest.fixture
def rng(request):
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture
def is_full_run(request):
    config = request.config
    narrowed = any(map(config.getoption, ["keyword", "markexpr", "deselect"]))
    collected = {item.path for item in request.session.items}
    return (collected >= set(HERE.glob("test_*.py")) and not narrowed
            and not any("::" in argument for argument in config.args))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path == HERE / "test_every_op.py")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    result = yield
    case = item.funcargs.get("g")
    if case and not case.compared:
        reason = f"; stock gives {case.passed_over}" if case.passed_over else ""
        pytest.fail(f"this test compared nothing{reason}", pytrace=False)
    return result
