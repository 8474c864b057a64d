"""src/graph/signatures.def says what the installed TensorFlow's op definitions say."""

import subprocess
import sys

from cluster import ROOT


def rows_by_op(table):
    return {row.split('"')[1]: row for row in table.splitlines() if row.startswith("{")}


def test_signatures_are_tensorflows():
    written = subprocess.run([sys.executable, ROOT / "tools/op_signatures.py"], check=True,
                             stdout=subprocess.PIPE, text=True)
    installed = rows_by_op(written.stdout)
    ours = rows_by_op((ROOT / "src/graph/signatures.def").read_text())
    assert "AddV2" in installed
    # Builds of one version differ in their private ops, such as those for oneDNN.
    expected = {op: row for op, row in installed.items() if op in ours or not op.startswith("_")}
    assert {op: ours.get(op) for op in expected} == expected
