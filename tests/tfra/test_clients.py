"""TFRA's ops, as a client declares them, through TensorFlow's sessions and eager contexts.

The programs beside this use TFRA itself: `make test-tfra`.
"""

import subprocess
import sys
from pathlib import Path

import grpc
import pytest
from google.protobuf import text_format

import schema
from cluster import daemon_under_test, run_to_end

GRAPH = """
node { name: "items" op: "%s" device: "/job:ps/task:0"
       attr { key: "key_dtype" value { type: DT_INT64 } }
       attr { key: "value_dtype" value { type: DT_FLOAT } } }
"""


@pytest.mark.parametrize("mode", ["graph", "eager"])
def test_a_sharded_table_trains_and_restores(mode, tmp_path):
    daemon_under_test() or pytest.skip("stock TensorFlow lacks these ops")
    run_to_end([sys.executable, Path(__file__).with_name("client.py"), mode, tmp_path])


@pytest.mark.parametrize("op", ["TFRA>HkvHashTableOfTensors", "TFRA>RedisTableOfTensors"])
def test_other_tables_are_refused_by_name(start, op):
    task = start()
    graph = text_format.Parse(GRAPH % op, schema.message("tensorflow.GraphDef")())
    with grpc.insecure_channel(task.address) as channel:
        for method in "MasterService/CreateSession", "WorkerService/RegisterGraph":
            request = schema.method(f"/tensorflow.{method}")[0](graph_def=graph)
            with pytest.raises(grpc.RpcError, match=op) as refusal:
                channel.unary_unary(f"/tensorflow.{method}")(request.SerializeToString(), 60)
            assert refusal.value.code() == grpc.StatusCode.NOT_FOUND


def test_check_ops_knows_both_spellings(tmp_path):
    daemon = daemon_under_test() or pytest.skip("needs the daemon")
    ops = "TFRA>CuckooHashTableOfTensors", "TfraCuckooHashTableOfTensors", "TFRA>HkvHashTableSize"
    (tmp_path / "graph.pbtxt").write_text("".join(GRAPH % op for op in ops))
    (tmp_path / "empty.conf").touch()
    report = subprocess.run([daemon, "--config", tmp_path / "empty.conf", "--check-ops",
                             tmp_path / "graph.pbtxt"], capture_output=True, text=True).stdout
    assert "refused   TFRA>HkvHashTableSize" in report and "2 run here" in report
