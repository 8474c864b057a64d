"""V1 checkpoints pass both ways between stock and the daemon."""

import numpy as np

from harness import STRING, values

DTYPES = [np.float32, np.float64, np.float16, np.int8, np.uint8, np.int16, np.int32, np.int64,
          np.bool_, np.complex64, np.complex128, STRING]


def test_each_dtype(g, rng):
    path, names = g.path("old"), [f"t{i}" for i in range(len(DTYPES))]
    tensors = [values(rng, dtype, shape) for dtype, shape in zip(DTYPES, [(2, 3), (), (1, 0)] * 4)]
    g.run(targets=[g.op("Save", path, names, tensors)])
    for source in path, path.swapped():
        restored = g.check("RestoreV2", source, names, [""] * len(names), dtypes=DTYPES)
        np.testing.assert_equal(restored, tensors)
    g.check("Restore", path, "t0", dt=np.float32)
    g.check("Restore", path, "t0", dt=np.int32, fails="INVALID_ARGUMENT")
    g.check("Restore", path, "absent", dt=np.float32, fails="NOT_FOUND")
    g.check("Restore", str(g.scratch / "absent"), "t0", dt=np.float32, fails="NOT_FOUND")


def test_slices_across_shards(g):
    whole = np.arange(24, dtype=np.float32).reshape(6, 4)
    for shard, pieces in enumerate([[(0, 1), (1, 2)], [(3, 3)]]):
        g.run(targets=[g.op("SaveSlices", str(g.scratch / f"m-0000{shard}-of-00002"),
                            ["w"] * len(pieces), [f"6 4 {at},{rows}:-" for at, rows in pieces],
                            [whole[at:at + rows] for at, rows in pieces])])
    pattern = str(g.scratch / "m-?????-of-00002")
    np.testing.assert_equal(g.check("RestoreV2", pattern, ["w", "w"], ["", "6 4 2,3:1,2"],
                                    dtypes=[np.float32] * 2), [whole, whole[2:5, 1:3]])
    g.check("RestoreSlice", pattern, "w", "6 4 0,6:3,1", dt=np.float32)
    g.check("RestoreSlice", pattern, "w", "7 4 0,6:-", dt=np.float32, fails="INVALID_ARGUMENT")
    g.check("Restore", str(g.scratch / "m-00000-of-00002"), "w", dt=np.float32,
            fails="INVALID_ARGUMENT", message="sufficient slices", daemon_only=True)


def test_damage_is_noticed(g):
    path = g.scratch / "old"
    g.run(targets=[g.op("Save", str(path), ["w"], [np.ones(100, np.float32)])])
    damaged = bytearray(path.read_bytes())
    damaged[200] ^= 1
    path.write_bytes(damaged)
    g.check("Restore", str(path), "w", dt=np.float32, fails="DATA_LOSS", daemon_only=True)
