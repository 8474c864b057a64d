"""Every op that the daemon lists has been run by a case. conftest.py puts this test last."""

import pytest

from cluster import Daemon

# These exist to fail, so a case in which both servers refuse them counts.
NEVER_SUCCEED = {"Placeholder", "PlaceholderV2"}
# These need a second task, and succeed in test_collectives.py.
NEVER_SUCCEED |= {"CollectiveBcastRecv", "CollectiveBcastRecvV2"}


def test_every_op_has_a_case(servers, is_full_run):
    if not is_full_run or servers.daemon.is_stock:
        pytest.skip("needs all the kernel tests, and the daemon")
    servers.ensure_running()
    listed = set(Daemon(servers.daemon.cluster).ask("ops")["ops"])
    assert "Const" in listed
    missing = sorted(listed - servers.ops_run - (servers.ops_refused & NEVER_SUCCEED))
    assert not missing, f"no case runs these ops with success: {' '.join(missing)}"
