"""URLs that stand for folders, and folders that cannot rename."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from file_ops import Files

URL = "hdfs://namenode/models"


def mounting(start, tmp_path, roots=""):
    for name in ("hdfs", "deep", "bucket", "hdfs2"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "x").write_text(name)
    return Files(start(f"""storage = {{ roots = [ {roots} ]; mounts = (
        {{ url = "{URL}/"; path = "{tmp_path}/hdfs"; }},
        {{ url = "{URL}/deep"; path = "{tmp_path}/deep"; }},
        {{ url = "gs://bucket"; path = "{tmp_path}/bucket"; }} ); }};"""))


def test_a_url_leads_to_its_folder_and_no_further(start, tmp_path):
    files = mounting(start, tmp_path)
    assert [files.read(f"{url}/x") for url in (URL, f"{URL}/deep", "gs://bucket")] == [
        b"hdfs", b"deep", b"bucket"]
    files.write(f"{URL}/deeper/y", b"y")
    assert (tmp_path / "hdfs/deeper/y").read_text() == "y"
    assert files.match(f"{URL}/*/y") == [f"{URL}/deeper/y"]
    (tmp_path / "hdfs/exit").symlink_to(tmp_path / "hdfs2")
    for url in (f"{URL}2/x", f"{URL}/../hdfs2/x", f"{URL}/exit/x", "hdfs://other/models/x",
                "gs://bucket2/x"):
        with pytest.raises(tf.errors.PermissionDeniedError, match="storage.roots"):
            files.read(url)
    files.task.stop()


def test_a_root_inside_a_mount_narrows_it(start, tmp_path):
    files = mounting(start, tmp_path, f'"{URL}/team"')
    files.write(f"{URL}/team/x", b"x")
    with pytest.raises(tf.errors.PermissionDeniedError, match="storage.roots"):
        files.read(f"{URL}/x")


def test_saves_work_where_nothing_can_be_renamed(odd_disk, start, tmp_path):
    files = mounting(start, tmp_path)
    with odd_disk.being("flat"):
        for first in (1, 2):
            for name in "ab":
                files.save(f"{URL}/model_temp/{name}", 1 << 21, first, name)
            files.merge([f"{URL}/model_temp/{name}" for name in "ab"], f"{URL}/model")
            assert files.restore(f"{URL}/model", "b") == (1 << 21, first)
    assert sorted(path.name for path in (tmp_path / "hdfs").iterdir()) == [
        "model.data-00000-of-00002", "model.data-00001-of-00002", "model.index", "x"]
    assert np.array_equal(tf.train.load_checkpoint(f"{tmp_path}/hdfs/model").get_tensor("a"),
                          np.arange(2, 2 + (1 << 21)))
    assert (odd_disk.folder / "refused").exists()


def test_writeback_begins_during_a_save_through_the_page_cache(odd_disk, start, tmp_path):
    files = mounting(start, tmp_path)
    with odd_disk.being("cached"):
        files.save(f"{URL}/model", 1 << 22, 1, "a")
    assert files.restore(f"{URL}/model", "a") == (1 << 22, 1)
    stages = (tmp_path / "hdfs/model.data-00000-of-00001").stat().st_size >> 22
    assert stages >= 4 and (odd_disk.folder / "begun").read_text() == "." * stages
