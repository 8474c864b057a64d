"""The files in which TFRA keeps a table: NAME-keys and NAME-values."""

import concurrent.futures
import contextlib
import resource

import numpy as np
import pytest

import tfra
from cluster import Daemon
from harness import Case, values
from tfra_table import DTYPE_PAIRS, Table

F = np.float32
KEYS, ROWS = np.int64([7, -1, 2**62]), F([[1, 2], [3, 4], [5, 6]])
FILLED = dict(zip(KEYS, ROWS))


def file_attrs(table, **attrs):
    return {"dirpath_env": "TFRA_SAVED_KV", "buffer_size": 4096, **table.dtypes, **attrs}


def save(table, folder, name="t", append_to_file=False, **keywords):
    table.run("SaveToFileSystem", str(folder), name, append_to_file=append_to_file,
              **file_attrs(table, **keywords))


def load(table, folder, name="t", load_entire_dir=False, **keywords):
    table.run("LoadFromFileSystem", str(folder), name, load_entire_dir=load_entire_dir,
              **file_attrs(table, **keywords))
    return table


def empty(g):
    return Table(g, np.int64, F, 2)


def as_bytes(array):
    """A string is 24 bytes, of which the first is four times its length."""
    if array.dtype != object:
        return array.tobytes()
    return b"".join(bytes([4 * len(text)]) + text.ljust(23, b"\0") for text in array.flat)


def write(folder, name, keys, rows):
    (folder / f"{name}-keys").write_bytes(as_bytes(keys))
    (folder / f"{name}-values").write_bytes(as_bytes(rows))


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_format(g, rng):
    words = np.array([rng.bytes(size) for size in range(23)], object)
    for turn, (key_dtype, value_dtype) in enumerate(DTYPE_PAIRS):
        keys = words if key_dtype == object else np.arange(-5, 18, dtype=key_dtype)
        rows = rng.choice(words, (23, 3)) if value_dtype == object else values(
            rng, value_dtype, (23, 3))
        table = Table(g, key_dtype, value_dtype, 3, tfra.PREFIXES[turn % 2])
        write(g.scratch, "given", keys, rows)
        load(table, g.scratch, "given").assert_holds(dict(zip(keys, rows)))
        save(table, g.scratch / "new" / "folder")
        assert files_in(g.scratch / "new" / "folder") == dict(
            zip(["t-keys", "t-values"], map(as_bytes, table.export())))


def test_many_rows_whatever_the_buffer_size(g, rng):
    keys, rows = rng.permutation(150_000), values(rng, F, (150_000, 2))
    write(g.scratch, "given", keys, rows)
    for size in 1, 2**62:
        save(load(empty(g), g.scratch, "given", buffer_size=size), g.scratch, buffer_size=size)
        saved = np.fromfile(g.scratch / "t-keys", np.int64)
        assert np.array_equal(np.sort(saved), np.sort(keys))
        assert (g.scratch / "t-values").read_bytes() == rows[np.argsort(keys)][saved].tobytes()


def test_an_empty_table_has_empty_files(g):
    save(empty(g), g.scratch)
    assert files_in(g.scratch) == {"t-keys": b"", "t-values": b""}
    load(empty(g), g.scratch).assert_holds({})


def test_a_save_replaces_or_appends_and_a_load_merges(g):
    other = empty(g).insert(np.int64([7, 8]), F([[0, 0], [8, 8]]))
    save(other, g.scratch, append_to_file=True)
    save(empty(g).insert(KEYS, ROWS), g.scratch, append_to_file=True)
    table = empty(g).insert(np.int64([8, 9]), F([[0, 0], [9, 9]]))
    load(table, g.scratch).assert_holds({**FILLED, 8: [8, 8], 9: [9, 9]})
    save(other, g.scratch)
    load(empty(g), g.scratch).assert_holds({7: [0, 0], 8: [8, 8]})


def test_appends_in_one_step_lose_nothing(g):
    tables = [empty(g).insert(KEYS[[at]], ROWS[[at]]) for at in range(3)]
    g.run(targets=[table.op("SaveToFileSystem", str(g.scratch), "t", append_to_file=True,
                            **file_attrs(table)) for table in tables], daemon_only=True)
    load(empty(g), g.scratch).assert_holds(FILLED)


def test_all_shards_of_a_table(g):
    folder = g.scratch / "run[1]*"
    folder.mkdir()
    for at, name in enumerate(["a-b_mht_1of3", "a-b_mht_2of3_rank0_size1", "a-b_mht_3of3"]):
        write(folder, name, KEYS[[at]], ROWS[[at]])
    write(folder, "a-b_Adam_mht_1of1", np.int64([99]), ROWS[:1])
    (folder / "a-b_mht_1of3-keys.tmp").write_bytes(b"?")
    load(empty(g), folder, "a-b_mht_1of1", load_entire_dir=True).assert_holds(FILLED)
    load(empty(g), folder, "c_mht_1of1", load_entire_dir=True).assert_holds({})
    load(empty(g), folder, "a-b_x", load_entire_dir=True).assert_holds({**FILLED, 99: ROWS[0]})

    (folder / "a-b_mht_3of3-keys").unlink()
    load(empty(g), folder, "a-b_mht_1of1", load_entire_dir=True, fails="NOT_FOUND",
         message="3of3-keys").assert_holds({})


@pytest.mark.parametrize("suffix, size", [("keys", 23), ("keys", 16), ("values", 23),
                                          ("values", 25), ("values", 48), ("values", 0)])
def test_files_of_the_wrong_size_change_nothing(g, suffix, size):
    write(g.scratch, "t_mht_1of2", KEYS, ROWS)
    write(g.scratch, "t_mht_2of2", KEYS, ROWS)
    (g.scratch / f"t_mht_2of2-{suffix}").write_bytes(bytes(size))
    before, refused = files_in(g.scratch), dict(fails="DATA_LOSS", message="t_mht_2of2")
    load(empty(g), g.scratch, "t_mht_1of2", load_entire_dir=True, **refused).assert_holds({})
    save(empty(g).insert(KEYS, ROWS), g.scratch, "t_mht_2of2", append_to_file=True, **refused)
    assert files_in(g.scratch) == before


def test_long_strings_are_refused(g):
    table = Table(g, np.int64, object, 1).insert(KEYS[:1], np.array([[b"short"]], object))
    save(table, g.scratch)
    before = files_in(g.scratch)
    table.insert(KEYS[1:2], np.array([[b"x" * 23]], object))
    save(table, g.scratch, fails="UNIMPLEMENTED", message="more than 22 bytes")
    assert files_in(g.scratch) == before
    for head in 4 * 30 + 1, 4 * 5 + 3, 4 * 23:
        (g.scratch / "t-values").write_bytes(bytes([head]) + bytes(23))
        load(table, g.scratch, fails="DATA_LOSS", message="only the address")


def test_bad_requests(g, tmp_path):
    table = empty(g).insert(KEYS, ROWS)
    write(tmp_path, "t", KEYS, ROWS)
    (g.scratch / "link").symlink_to(tmp_path)
    before = files_in(tmp_path)
    for op in save, load:
        for folder, name in [(tmp_path, "t"), (g.scratch, "link/t"), ("", f"{tmp_path}/t"),
                             (g.scratch, f"{'../' * 20}{tmp_path}/t")]:
            op(table, folder, name, fails="PERMISSION_DENIED")
        for name in "a\0b", "x" * 5000, ["a", "b"]:
            op(table, g.scratch, name, fails="INVALID_ARGUMENT")
        op(table, g.scratch, value_dtype=np.int32, fails="INVALID_ARGUMENT")
        op(table, g.scratch, buffer_size=0, fails="INVALID_ARGUMENT")
    load(table, tmp_path, "t_mht_", load_entire_dir=True, fails="PERMISSION_DENIED")
    load(table, g.scratch, "missing", fails="NOT_FOUND")
    assert files_in(tmp_path) == before

    table.handle = g.op("HashTableV2", **table.dtypes)
    save(table, g.scratch, fails="INVALID_ARGUMENT", message="mutable")


def assert_the_environment_stays_hidden(g):
    table = empty(g).insert(KEYS, ROWS)
    save(table, "/ignored")
    assert len(files_in(g.scratch / "hidden")) == 2
    load(empty(g), "/ignored").assert_holds(FILLED)
    for unset in "", "TFRA_SAVED_KV_UNSET":
        save(table, g.scratch / f"given{unset}", dirpath_env=unset)
        assert len(files_in(g.scratch / f"given{unset}")) == 2

    def refusal(variable, suffix="LoadFromFileSystem", **flag):
        node = table.op(suffix, str(g.scratch), "missing", name="op",
                        **(flag or dict(load_entire_dir=False)),
                        **file_attrs(table, dirpath_env=variable))
        return str(g.start(targets=[node], daemon_only=True).steps[0].finish())

    for told in (refusal("TFRA_SAVED_KV"), refusal("TFRA_SAVED_KV_OUTSIDE", load_entire_dir=True),
                 refusal("TFRA_SAVED_KV_OUTSIDE", "SaveToFileSystem", append_to_file=False)):
        assert "$TFRA_SAVED_KV" in told and "hidden" not in told
    assert "hidden/missing-keys" in g.servers.daemon.cluster.log_tail("ps", 0)
    answers = {refusal(name).replace(name, "NAME") for name in ("TFRA_OTHER", "PATH", "NOT_SET")}
    assert len(answers) == 1 and answers.pop().startswith("PERMISSION_DENIED")


def test_dirpath_env(request, tmp_path, monkeypatch):
    monkeypatch.setenv("TFRA_SAVED_KV", str(tmp_path / "hidden"))
    monkeypatch.setenv("TFRA_SAVED_KV_OUTSIDE", str(tmp_path.parent / "hidden"))
    monkeypatch.setenv("TFRA_OTHER", str(tmp_path / "hidden"))
    with contextlib.closing(Case(request.getfixturevalue("own"), tmp_path)) as g:
        assert_the_environment_stays_hidden(g)


def test_a_table_that_fills_the_memory(own, tmp_path):
    """It is saved without a copy, and neither a failed save nor a refused load costs anything."""
    keys, rows = np.arange(60_000), np.arange(60_000 * 256, dtype=F).reshape(-1, 256)
    write(tmp_path, "given", keys, rows)
    write(tmp_path, "more", keys + 60_000, rows)
    daemon = Daemon(own.daemon.cluster)
    with contextlib.closing(Case(own, tmp_path)) as g:
        table = load(Table(g, np.int64, F, 256), tmp_path, "given")
        limit = (daemon.ask("memory")["used_bytes"] + rows.nbytes // 2) >> 20
        daemon.reconfigure("storage =", f'server = {{ memory_limit = "{limit}M"; }};storage =')
        save(table, tmp_path / "saved")
        whole = files_in(tmp_path / "saved")
        order = np.frombuffer(whole["t-keys"], np.int64)
        assert np.array_equal(np.sort(order), keys)
        assert np.array_equal(np.frombuffer(whole["t-values"], F), rows[order].ravel())

        load(table, tmp_path, "more", fails="RESOURCE_EXHAUSTED")
        found, = table.run("Find", keys[::100], np.zeros(256, F))
        assert np.array_equal(found, rows[::100])
        daemon.reconfigure(f'"{limit}M"', '"1G"')
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (5_000_000, 5_000_000))
        save(table, tmp_path / "saved", fails="RESOURCE_EXHAUSTED", message="t-values")
        is_unchanged = files_in(tmp_path / "saved") == whole
        assert is_unchanged


def test_saves_and_loads_go_on_beside_training(g):
    """Each write gives all its rows one value, so a save that is no single moment shows."""
    keys, others = np.arange(2000), np.arange(2000, 400_000)
    write(g.scratch, "given", others, np.stack([others] * 2, 1).astype(F))
    table, number = empty(g), g.input(F)
    step = table.op("Insert", keys, g.op("Fill", [2000, 2], number))
    g.run(targets=[step], feeds={number: F(0)}, daemon_only=True)

    def load_and_save():
        for turn in range(3):
            save(load(table, g.scratch, "given"), g.scratch, f"t{turn}")

    with concurrent.futures.ThreadPoolExecutor() as pool:
        work, steps = pool.submit(load_and_save), 0
        while not work.done():
            g.run(targets=[step], feeds={number: F(steps := steps + 1)}, daemon_only=True)
        work.result()
    for turn in range(3):
        saved = np.fromfile(g.scratch / f"t{turn}-keys", np.int64)
        assert np.array_equal(np.sort(saved), np.arange(400_000))
        rows = np.fromfile(g.scratch / f"t{turn}-values", F).reshape(-1, 2)[np.argsort(saved)]
        assert np.ptp(rows[:2000]) == 0 and (rows[2000:] == others[:, None]).all()
