"""Checkpoints and files. What one server writes, the other reads."""

import itertools
import os
from pathlib import Path

import numpy as np

from harness import ALL_DTYPES, QUANTIZED, STRING, VARIANT, PerServer, assert_same, values

INVALID = "INVALID_ARGUMENT"


def texts(items):
    return np.array([x.encode() if isinstance(x, str) else x for x in items], STRING)


def save(g, prefix, tensors, slices=None, **options):
    """`tensors` is a list of (name, value)."""
    return g.check("SaveV2", prefix, texts(name for name, _ in tensors),
                   texts(slices or [""] * len(tensors)), [value for _, value in tensors], **options)


def restore(g, prefix, wanted, slices=None, **options):
    """`wanted` is a list of (name, dtype)."""
    return g.check("RestoreV2", prefix, texts(name for name, _ in wanted),
                   texts(slices or [""] * len(wanted)), dtypes=[dtype for _, dtype in wanted],
                   exact=True, **options)


def files_of(prefix):
    return {path.name: path.read_bytes() for path in Path(prefix).parent.iterdir()}


def spec(shape, box):
    extents = [f"{axis.start},{axis.stop - axis.start}" if axis.stop else "-" for axis in box]
    return " ".join([*map(str, shape), ":".join(extents)])


def partition(rng, shape):
    """Boxes that tile `shape`."""
    def ranges(size):
        cuts = sorted({0, size, *rng.integers(0, size, rng.integers(0, 3)).tolist()})
        whole = len(cuts) == 2 and rng.random() < 0.5
        return [slice(None)] if whole else [slice(*pair) for pair in zip(cuts, cuts[1:])]
    return list(itertools.product(*map(ranges, shape)))


def test_every_dtype_passes_both_ways(g, rng):
    tensors = [(f"{np.dtype(dtype)}/{shape}", values(rng, dtype, shape, special=True))
               for dtype in ALL_DTYPES + list(QUANTIZED) for shape in [(), (0,), (3, 0), (5, 67)]]
    tensors += [("several stages", values(rng, np.float32, 2_500_001)), (b"\xff\0", np.int32(1)),
                ("long", texts([rng.bytes(700_000), b"", rng.bytes(200)]))]
    prefix = g.path("all")
    save(g, prefix, tensors)
    for source in (prefix, prefix.swapped()):
        restored = restore(g, source, [(name, value.dtype) for name, value in tensors])
        for (name, value), got in zip(tensors, restored):
            assert_same(np.asarray(value), got, exact=True, what=name)
    stock, ours = files_of(prefix.stock), files_of(prefix.daemon)
    assert sorted(ours) == sorted(stock)
    assert ours["all.data-00000-of-00001"] == stock["all.data-00000-of-00001"]


def test_an_index_of_several_blocks(g):
    names = [f"{number:03}/{'layer' * 500}" for number in range(300)]
    prefix, one = g.path("wide"), g.const(1)
    save(g, prefix, [(name, one) for name in names])
    assert os.path.getsize(prefix.daemon + ".index") > 2 * 256 * 1024
    restore(g, prefix.swapped(), [(name, np.int32) for name in names])


def test_variants(g):
    items = g.op("TensorListFromTensor", np.float32([[1, 2], [3, 4]]), [2])
    prefix = g.path("list")
    save(g, prefix, [("list", items)])
    restored = g.op("RestoreV2", prefix.swapped(), ["list"], [""], dtypes=[VARIANT])
    stacked, = g.check("TensorListStack", restored, [2], element_dtype=np.float32)
    assert stacked.tolist() == [[1, 2], [3, 4]]


def test_restoring_under_another_partitioning(g, rng):
    for dtype, shape in [(np.float32, (300,)), (np.int64, (9000, 9)), (np.uint8, (7, 6, 5)),
                         (np.complex128, (4, 1, 70, 3)), (np.float16, (9, 5)), (STRING, (8, 5))]:
        whole, boxes, prefix = values(rng, dtype, shape), partition(rng, shape), g.path("parts")
        name = b"t\0\xff"
        save(g, prefix, [(name, whole[box]) for box in boxes] + [("whole", whole)],
             [spec(shape, box) for box in boxes] + [""])
        # Stock cuts only some dtypes anew.
        options = dict(daemon_only=dtype in (np.float16, STRING))
        for source, stored in itertools.product((prefix, prefix.swapped()), (name, "whole")):
            for wanted in (boxes, partition(rng, shape)):
                got = restore(g, source, [(stored, dtype)] * len(wanted),
                              [spec(shape, box) for box in wanted], **options)
                for box, part in zip(wanted, got):
                    assert_same(whole[box], part, exact=True)
            assert_same(whole, restore(g, source, [(stored, dtype)], **options)[0], exact=True)


def test_slices_far_into_a_tensor(g):
    """Their keys hold numbers of every width."""
    slices = [f"{2**58} {2**bits + step},1" for bits in [*range(6, 58, 7), 57] for step in (-1, 0)]
    prefix = g.path("far")
    save(g, prefix, [("t", np.int32([number])) for number in range(len(slices))], slices)
    restore(g, prefix.swapped(), [("t", np.int32)] * len(slices), slices)


def test_merging(g, rng):
    whole = values(rng, np.float32, (6, 2))
    parts = [g.path(f"model_temp/part-{number}") for number in range(3)]
    for number, part in enumerate(parts):
        save(g, part, [("table", whole[2 * number:2 * number + 2]), (f"own{number}", number)],
             [f"6 2 {2 * number},2:-", ""])
    listed = PerServer([part.stock for part in parts], [part.daemon for part in parts]).swapped()
    prefix = g.path("model").swapped()
    absent = PerServer(*([*names, names[0] + "x"] for names in (listed.stock, listed.daemon)))
    g.check("MergeV2Checkpoints", absent, prefix, fails=INVALID, message="part-0x.index on /job:ps")
    twice = PerServer(listed.stock * 2, listed.daemon * 2)
    g.check("MergeV2Checkpoints", twice, prefix, fails=INVALID)
    g.check("MergeV2Checkpoints", absent, prefix, allow_missing_files=True)

    assert sorted(files_of(prefix.daemon)) == sorted(files_of(prefix.stock))
    for source in (prefix, prefix.swapped()):
        table, own = restore(g, source, [("table", np.float32), ("own2", np.int32)])
        assert np.array_equal(table, whole) and own == 2
    g.check("MergeV2Checkpoints", listed, prefix, allow_missing_files=True, fails=INVALID)
    g.check("MergeV2Checkpoints", "scalar", prefix, fails=INVALID)


def test_merging_a_checkpoint_onto_itself_keeps_it(g):
    prefix = str(g.scratch / "model")
    save(g, prefix, [("t", 5)], daemon_only=True)
    g.check("MergeV2Checkpoints", [prefix], prefix, daemon_only=True)
    assert restore(g, prefix, [("t", np.int32)]) == [5]


def test_names_of_shards(g):
    for shard, count in [(0, 1), (12, 123456), (-1, -2)]:
        g.check("ShardedFilename", "a/%s", shard, count)
        g.check("ShardedFilespec", "a/%s", count)
    g.check("ShardedFilename", ["a"], 0, 1, fails=INVALID)
    g.check("ShardedFilespec", "a", [1], fails=INVALID)


def test_bad_saves_leave_the_last_one(g):
    prefix, pair = g.path("kept"), np.float32([1, 2])
    save(g, prefix, [("t", pair)])
    before = files_of(prefix.daemon)
    for bad in ["4", "4 1", "4 3,2", "4 0,3", "4 -1,2", "x 0,2", "4 0,2:-", "4 4 0,2", "4 0,0"]:
        save(g, prefix, [("t", pair)], [bad], fails=True)
    save(g, prefix, [("t", pair), ("t", pair)], fails=INVALID)
    save(g, prefix, [("t", pair), ("t", pair)], ["4 0,2"] * 2, fails=INVALID)
    g.check("SaveV2", prefix, ["t", "u"], ["", ""], [pair], fails=INVALID)
    alone = dict(fails=INVALID, daemon_only=True)
    save(g, prefix, [("", pair)], **alone)
    save(g, prefix, [("t", pair), ("t", pair)], ["4 0,2", "5 2,2"], **alone)
    save(g, prefix, [("t", pair), ("t", pair)], ["", "4 2,2"], **alone)
    save(g, prefix, [("t", pair)], [f"{2**63} 0,2"], **alone)
    handle = g.op("VarHandleOp", dtype=np.float32, shape=[])
    save(g, prefix, [("t", handle)], fails="UNIMPLEMENTED", daemon_only=True)
    assert files_of(prefix.daemon) == before


def test_bad_restores(g):
    prefix, pair, floats = g.path("some"), np.float32([1, 2]), [("t", np.float32)]
    restore(g, prefix, floats, fails="NOT_FOUND", message="some.index on /job:ps")
    save(g, prefix, [("t", pair), ("t", pair), ("u", pair), ("u", pair)],
         ["5 0,2", "5 3,2", "4 0,2", "4 1,2"])
    restore(g, prefix, [("absent", np.float32)], fails="NOT_FOUND", message="absent")
    restore(g, prefix, [("t", np.int32)], ["5 0,2"], fails=INVALID)
    restore(g, prefix, floats, ["6 0,2"], fails=INVALID)
    restore(g, prefix, floats, ["5 1,2"], fails=INVALID)
    restore(g, prefix, floats, fails=INVALID)
    restore(g, prefix, [("u", np.float32)], fails=INVALID, daemon_only=True)

    data = Path(prefix.daemon + ".data-00000-of-00001")
    data.write_bytes(b"\1" + data.read_bytes()[1:])
    restore(g, prefix.daemon, floats, ["5 0,2"], fails="DATA_LOSS", message=str(data))
    data.unlink()
    restore(g, prefix.daemon, floats, ["5 0,2"], fails="NOT_FOUND")


def test_whole_files(g, rng):
    path = g.path("new/folders/file")
    for contents in (b"", rng.bytes(5_000_000), b"short"):
        g.check("WriteFile", path, contents)
        assert g.check("ReadFile", path.swapped())[0].item() == contents
    g.check("ReadFile", "file://" + path.stock)
    g.check("ReadFile", g.path("absent"), fails="NOT_FOUND")
    g.check("ReadFile", g.path("new"), fails="FAILED_PRECONDITION")
    g.check("WriteFile", g.path("new"), "x", fails="FAILED_PRECONDITION")
    g.check("ReadFile", [path.stock], fails=INVALID)
    g.check("WriteFile", path, ["x"], fails=INVALID)


def test_matching_files(g):
    for name in ["a/1.txt", "a/2.txt", "a/.hidden", "b/1.txt", "b/c/3.txt", "top"]:
        (g.scratch / name).parent.mkdir(exist_ok=True)
        (g.scratch / name).touch()
    patterns = [f"{g.scratch}/{pattern}" for pattern in
                ["*", "a/*", "*/1.txt", "?/[12].*", "*/*/*", "top", "absent/*", "top/*", "none"]]
    for pattern in patterns:
        g.check("MatchingFiles", pattern)
    assert len(g.check("MatchingFiles", patterns[1:3])[0]) == 5
    g.check("MatchingFiles", [patterns], fails=INVALID)


def test_every_file_op_stays_within_the_roots(g, tmp_path):
    (tmp_path / "secret").write_text("line\n")
    (g.scratch / "exit").symlink_to(tmp_path)
    inside = str(g.scratch / "inside")
    save(g, inside, [("t", 1)], daemon_only=True)
    table = g.op("HashTableV2", key_dtype=STRING, value_dtype=np.int64)
    for path, code, words in [(f"{tmp_path}/secret", "PERMISSION_DENIED", "storage.roots"),
                              (f"{g.scratch}/exit/secret", "PERMISSION_DENIED", "storage.roots"),
                              ("gs://bucket/secret", "PERMISSION_DENIED", "storage.roots"),
                              ("hdfs://host/secret", "UNIMPLEMENTED", "'hdfs'")]:
        refused = dict(fails=code, message=words, daemon_only=True)
        save(g, path, [("t", 1)], **refused)
        restore(g, path, [("t", np.int32)], **refused)
        g.check("MergeV2Checkpoints", [path], inside, **refused)
        g.check("MergeV2Checkpoints", [inside], path, **refused)
        g.check("ReadFile", path, **refused)
        g.check("WriteFile", path, "x", **refused)
        g.check("MatchingFiles", path + "*", **refused)
        g.check("PrintV2", "x", output_stream="file://" + path, **refused)
        g.check("InitializeTableFromTextFileV2", table, path, key_index=-2, value_index=-1,
                **refused)
    assert not g.check("MatchingFiles", f"{g.scratch}/*/secret", daemon_only=True)[0].size
    assert files_of(tmp_path / "secret") == {"secret": b"line\n"}
