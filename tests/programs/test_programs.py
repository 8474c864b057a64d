"""Each program in this folder gives the same results on the daemon as on stock tasks."""

import pytest

from cluster import daemon_under_test
from run_program import PROGRAMS, differences, run_once, stock_results


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_program(path):
    actual = run_once(path, daemon_under_test())
    found = differences(stock_results(path), actual)
    assert not found, "\n".join(found)
