"""Checkpoints when the daemon is killed, the disk refuses, or a variable is very large."""

import contextlib
import re
import resource
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from cluster import daemon_under_test
from harness import Case

pytestmark = pytest.mark.skipif(not daemon_under_test(), reason="these are for the daemon alone")
ELEMENTS = 1_500_000  # More than one write to the disk.


def graph_on(pair):
    pair.ensure_running()
    return contextlib.closing(Case(pair, pair.scratch))


def sharded_save(g, prefix, step, elsewhere=0):
    """What tf.train.Saver(sharded=True) runs. That many shards go to another host's disk."""
    parts, value = [f"{prefix}_temp/part-{n}" for n in range(2)], g.op("Fill", [ELEMENTS], step)
    saves = [g.op("SaveV2", part, ["t"], [f"{2 * ELEMENTS} {n * ELEMENTS},{ELEMENTS}"], [value])
             for n, part in enumerate(parts[:2 - elsewhere])]
    return g.op("MergeV2Checkpoints", parts, str(prefix), after=saves)


def step_in(g, prefix):
    """Both servers read all of the checkpoint."""
    restored = g.op("RestoreV2", str(prefix), ["t"], [""], dtypes=[np.int32])
    least, most = g.run(g.op("Min", restored, 0), g.op("Max", restored, 0))
    assert least == most
    return least


def test_a_kill_never_costs_an_earlier_checkpoint(own, rng):
    with graph_on(own) as g:
        began = time.monotonic()
        g.run(sharded_save(g, own.scratch / "model-0", 0), daemon_only=True)
        seconds = time.monotonic() - began
    for step, share in enumerate(rng.permutation(np.linspace(0, 1.2, 12)), 1):
        g = Case(own, own.scratch)
        g.start(sharded_save(g, own.scratch / f"model-{step}", step), daemon_only=True)
        time.sleep(share * seconds)  # Any moment will do.
        own.daemon.cluster.kill("ps", 0)
        g.stock.close()
        own.ensure_running()
    with graph_on(own) as g:
        steps = sorted(int(index.stem[6:]) for index in own.scratch.glob("model-*.index"))
        assert steps[0] == 0 and len(steps) < 13
        assert [step_in(g, own.scratch / f"model-{step}") for step in steps] == steps


def test_servers_without_a_shared_folder(own):
    prefix = own.scratch / "model"
    with graph_on(own) as g:
        g.run(sharded_save(g, prefix, 1), daemon_only=True)
        g.run(sharded_save(g, prefix, 2, elsewhere=1), fails="INVALID_ARGUMENT", daemon_only=True,
              message=f"{prefix}_temp/part-1.index on /job:ps/replica:0/task:0")
        assert step_in(g, prefix) == 1


def assert_refused_saves_change_nothing(g, folder, refuse, code):
    prefix = folder / "model"
    g.run(sharded_save(g, prefix, 1), daemon_only=True)
    before = sorted(folder.iterdir())
    refuse()
    g.check("SaveV2", str(prefix), ["t"], [""], [g.op("Fill", [2 * ELEMENTS], 2)], fails=code,
            message=f"{prefix}.data-00000-of-00001 on /job:ps/replica:0/task:0", daemon_only=True)
    assert sorted(folder.iterdir()) == before
    g.run(sharded_save(g, prefix, 3), fails=code, daemon_only=True)
    assert step_in(g, prefix) == 1


def test_a_limit_on_the_size_of_files(own):
    def refuse():
        resource.prlimit(own.daemon.process.pid, resource.RLIMIT_FSIZE, (5_000_001, 5_000_001))

    with graph_on(own) as g:
        assert_refused_saves_change_nothing(g, own.scratch / "run", refuse, "RESOURCE_EXHAUSTED")


@pytest.mark.parametrize("option, code", [("size=16m", "RESOURCE_EXHAUSTED"),
                                          ("ro", "PERMISSION_DENIED")])
def test_a_full_or_read_only_disk(own, option, code):
    disk = own.scratch / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("this user may not mount a tmpfs")
    try:
        with graph_on(own) as g:
            assert_refused_saves_change_nothing(
                g, disk, lambda: subprocess.check_call(["mount", "-o", f"remount,{option}", disk]),
                code)
    finally:
        subprocess.check_call(["umount", "--lazy", disk])


def peak_bytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])


def test_a_variable_above_two_gibibytes(own):
    shape, prefix = [24_500_000, 22], str(own.scratch / "large")
    rows, size = np.int64([0, 24_403_223, 24_499_999]), 24_500_000 * 22 * 4
    updates = np.arange(66, dtype=np.float32).reshape(3, 22)
    with graph_on(own) as g:
        def run(*fetches, **options):
            return g.run(*fetches, daemon_only=True, **options)

        table = g.op("VarHandleOp", dtype=np.float32, shape=shape, shared_name="large")
        whole = g.op("ReadVariableOp", table, dtype=np.float32)
        gather = g.op("ResourceGather", table, rows, dtype=np.float32)
        run(g.op("AssignVariableOp", table, g.op("Fill", shape, 0.5)))
        run(g.op("ResourceScatterAdd", table, rows, updates))
        assert np.array_equal(run(gather)[0], updates + 0.5)

        before = peak_bytes(own.daemon.process)
        run(g.op("SaveV2", prefix, ["large"], [""], [whole]))
        run(g.op("DestroyResourceOp", table))
        restored = g.op("RestoreV2", prefix, ["large"], [""], dtypes=[np.float32])
        run(g.op("AssignVariableOp", table, restored))
        assert np.array_equal(run(gather)[0], updates + 0.5)
        assert peak_bytes(own.daemon.process) - before < size / 4

        run(whole, fails=True, message=str(size))
        run(whole, fails=True, message="2 GiB")
    Path(prefix + ".data-00000-of-00001").unlink()
