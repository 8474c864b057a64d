"""Every op that takes a path, on a bucket."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import schema
from faulty_proxy import LIST, PART, READ
from sized import FLOAT, INT64, STRING, Graph

MIB = 1 << 20
ODD_NAMES = ["a b+c", "ż&<é>", "100%25", "q?x=1#y", "tab\there", "$(x);'\"*", "%2e%2e"]


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_files_are_written_read_and_found_whatever_their_names(serve, bucket, scheme):
    files, url = serve(), f"{scheme}://{bucket.name}"
    for index, name in enumerate(ODD_NAMES):
        contents = name.encode() * index  # The first is empty.
        files.write(f"{url}/{name}/{name}", contents)
        assert bucket.get(f"{name}/{name}") == files.read(f"{url}/{name}/{name}") == contents
    assert files.match(f"{url}/*/*") == sorted(f"{url}/{name}/{name}" for name in ODD_NAMES)
    assert files.match(f"{url}/a b+?") == [f"{url}/a b+c"]
    assert files.match(f"{url}/nothing/*") == []
    with pytest.raises(tf.errors.NotFoundError, match=f"{url}/absent on /job:ps.*NoSuchKey"):
        files.read(f"{url}/absent")
    with pytest.raises(tf.errors.FailedPreconditionError, match="not a regular file"):
        files.write(f"{url}/folder/", b"")
    files.task.stop()


def test_a_listing_comes_in_pages(serve, bucket, proxy):
    keys = [f"many/{index:04} +" for index in range(1003)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: bucket.put(key, b""), [*keys, "many/other"]))
    files = serve()
    assert files.match(f"{bucket.url}/many/[01]*") == [f"{bucket.url}/{key}" for key in keys]
    assert len(proxy.headers_of(LIST)) == 2
    assert files.match(f"{bucket.url}/many/o*") == [f"{bucket.url}/many/other"]
    assert len(proxy.headers_of(LIST)) == 3


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_parts_are_merged_by_the_store(serve, bucket, proxy, tmp_path, scheme):
    files, url = serve(), f"{scheme}://{bucket.name}/model"
    counts = {"large": 9 * MIB + 1, "exact": 2 * MIB, "small": 3, "empty": 0}
    for name, count in counts.items():
        files.save(f"{url}.part-{name}", count, 7, name)
    sent = files.task.ask("stats")["bucket_sent_bytes"]
    files.merge([f"{url}.part-{name}" for name in counts], url)
    stats = files.task.ask("stats")
    assert stats["bucket_sent_bytes"] - sent < 4096 and stats["bucket_received_bytes"] < MIB
    ranges = [headers for headers in proxy.headers_of(PART) if "x-amz-copy-source-range" in headers]
    assert len(ranges) == (2 if scheme == "s3" else 0)

    assert bucket.keys() == [f"model.data-0000{n}-of-00004" for n in range(4)] + ["model.index"]
    stock = tf.train.load_checkpoint(bucket.download(url, tmp_path))
    for name, count in counts.items():
        assert np.array_equal(stock.get_tensor(name), np.arange(7, 7 + count))
        assert not count or files.restore(url, name) == (count, 7)
    files.merge([url], url)
    assert files.restore(url, "small") == (3, 7)
    with pytest.raises(tf.errors.UnimplementedError, match="another kind of storage"):
        files.merge([url], str(tmp_path / "local"))
    files.task.stop()


def test_small_tensors_share_requests(serve, bucket, proxy, tmp_path):
    values = {f"v{index:03}": np.full(256, index, np.float32) for index in range(600)}
    names, whole = list(values), [""] * len(values)
    with tf.Graph().as_default(), tf.Session() as stock:
        stock.run(tf.raw_ops.SaveV2(prefix=str(tmp_path / "stock"), tensor_names=names,
                                    shape_and_slices=whole, tensors=list(values.values())))
    for path in tmp_path.glob("stock.*"):
        bucket.put(path.name, path.read_bytes())
    restored = serve().run(lambda: tf.raw_ops.RestoreV2(
        prefix=f"{bucket.url}/stock", tensor_names=names, shape_and_slices=whole,
        dtypes=[tf.float32] * len(names)))
    assert np.array_equal(restored, list(values.values()))
    assert len(proxy.headers_of(READ)) == 4


def test_the_other_ops_that_take_paths(serve, bucket, tmp_path):
    files, url = serve(), bucket.url
    files.run(lambda: tf.raw_ops.Save(filename=f"{url}/old", tensor_names=["x"], data=[[5, 6, 7]]))
    assert files.restore(f"{url}/old") == (3, 5)

    for line in ("one", "two"):
        files.run(lambda: tf.print(line, output_stream=f"file://{url}/words"))
    assert bucket.get("words") == b"one\ntwo\n"

    def look_up():
        table = tf.lookup.StaticHashTable(
            tf.lookup.TextFileInitializer(f"{url}/words", tf.string, -2, tf.int64, -1), -1)
        with tf.control_dependencies([table.initializer]):
            return table.lookup(tf.constant(["two", "three"]))
    assert list(files.run(look_up)) == [1, -1]

    files.task.assign({"weights": [1.5, 2.5]})
    assert files.task.ask("snapshot", f"{url}/snap")["variables"] == 1
    stock = tf.train.load_checkpoint(bucket.download(f"{url}/snap", tmp_path))
    assert list(stock.get_tensor("weights")) == [1.5, 2.5]

    request, _, _ = schema.method(path := "/tensorflow.ProfilerService/Profile")
    files.task.worker.channel.unary_unary(path)(request(
        duration_ms=1, repository_root=url, session_id="s", host_name="h").SerializeToString())
    assert b"/host:" in bucket.get("s/h.xplane.pb")
    files.task.stop()


def test_tfras_files(serve, bucket):
    task, rows = serve().task, np.arange(300_000)
    dtypes = dict(key_dtype=INT64, value_dtype=FLOAT)

    def run(op, name, flag):
        graph = Graph(task.worker)
        table = graph.add("TFRA>CuckooHashTableOfTensors", shared_name=dict(s=b"t"), **dtypes,
                          value_shape=dict(shape=dict(dim=[dict(size=1)])))
        graph.add(f"TFRA>CuckooHashTable{op}FileSystem", table,
                  *(graph.constant(STRING, [], string_val=[text.encode()])
                    for text in (bucket.url, name)),
                  dirpath_env=dict(s=b""), buffer_size=dict(i=1), **dtypes, **{flag: dict(b=True)})
        graph.run()

    for name, keys in [("t_mht_1of2", rows[::2]), ("t_mht_2of2", rows[1::2]), ("new", rows[:9])]:
        bucket.put(f"{name}-keys", keys.tobytes())
        bucket.put(f"{name}-values", np.float32(keys + 1).tobytes())
    run("LoadFrom", "t_mht_1of1", "load_entire_dir")
    run("SaveTo", "new", "append_to_file")
    keys = np.frombuffer(bucket.get("new-keys"), np.int64)
    assert np.array_equal(keys[:9], rows[:9]) and np.array_equal(np.sort(keys[9:]), rows)
    assert np.array_equal(np.frombuffer(bucket.get("new-values"), np.float32), keys + 1)


def test_roots_hold_for_urls(serve, bucket, proxy):
    files, team = serve(root="/team/"), f"{bucket.url}/team"
    for key in ("team2/x", "team/x", "x"):
        bucket.put(key, b"inside")
    assert files.read(f"{team}/x") == b"inside" and files.match(f"{team}/*") == [f"{team}/x"]
    proxy.seen.clear()
    for url in (f"{team}2/x", f"{team}/../x", f"{team}/./../team2/x", team, f"{bucket.url}/x",
                f"{bucket.url}-2/team/x", f"{bucket.url}@{proxy.address}/team/x",
                f"{bucket.url}:1/team/x", f"s3://{proxy.address}/{bucket.name}/team/x", "s3://"):
        for use in (files.read, lambda url: files.write(url, b""),
                    lambda url: files.match(url + "*")):
            with pytest.raises(tf.errors.PermissionDeniedError, match="storage.roots"):
                use(url)
    for url in (team.encode() + b"/\xff", f"{team}/a\0b", f"{team}/{'x' * 5000}"):
        with pytest.raises(tf.errors.InvalidArgumentError):
            files.read(url)
    with pytest.raises(tf.errors.UnimplementedError, match="storage.mounts"):
        files.read(f"{proxy.url}/{bucket.name}/team/x")
    assert not proxy.seen

    files.task.reconfigure('/team/"', '"')
    assert files.read(f"{bucket.url}/x") == b"inside"
