"""What the daemon makes of serve()'s arguments. It prints its settings instead of serving."""

import datetime
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.training.server_lib import _make_server_def

JOBS = {"ps": ["a:1", "b:2"], "worker": ["c:3"]}
SPEC = tf.train.ClusterSpec(JOBS)
ConfigProto = tf.compat.v1.ConfigProto
Resolver = tf.distribute.cluster_resolver.SimpleClusterResolver


class Printed(Exception):
    pass


def print_config(command, environment):
    raise Printed(subprocess.run([*command, "--print-config"], env=environment, close_fds=False,
                                 stdout=subprocess.PIPE, text=True, check=True).stdout)


@pytest.fixture
def serve(site, monkeypatch):
    monkeypatch.syspath_prepend(site)
    monkeypatch.setattr("tensorworker._process.become", print_config)
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": JOBS,
                                                "task": {"type": "ps", "index": 1}}))
    import tensorworker

    def serve(*arguments, **settings):
        with pytest.raises(Printed) as printed:
            tensorworker.serve(*arguments, **settings)
        return str(printed.value)
    return serve


@pytest.fixture
def as_file(serve, tmp_path):
    def as_file(text):
        (tmp_path / "conf").write_text(text)
        return serve(config_file=tmp_path / "conf")
    return as_file


@pytest.mark.parametrize("arguments", [
    (JOBS, "ps", 1),
    ({"ps": {1: "b:2", 0: "a:1"}, "worker": ("c:3",)}, "ps", np.int64(1), "grpc", None, True),
    (SPEC, "ps", 1),
    (SPEC.as_cluster_def(), "ps", 1),
    (Resolver(SPEC, task_type="ps", task_id=1, rpc_layer="grpc"),),
    (Resolver(SPEC, task_type="worker", task_id=0), "ps", 1),
    (_make_server_def(SPEC, "ps", 1, "grpc", ConfigProto()),),
    (_make_server_def(SPEC, "worker", 0, "grpc", None), "ps", 1),
])
def test_each_form_of_a_cluster_overrides_tf_config(serve, monkeypatch, arguments):
    expected = serve()
    monkeypatch.setenv("TF_CONFIG", '{"cluster": {"other": ["d:4"]}}')
    assert serve(*arguments) == expected != serve()


@pytest.mark.parametrize("cluster", [
    {"local": ["a:1"]}, _make_server_def({"local": ["a:1"]}, None, None, None, None)])
def test_the_only_task_needs_no_name(serve, cluster):
    assert serve(cluster) == serve(cluster, "local", 0)


def test_settings_are_those_of_the_file(serve, as_file):
    assert serve(
        server={"memory_limit": 2e9, "compute_threads": np.int32(3), "allow": ("::1",),
                "queue_depth": {"RunGraph": 7}, "listen": None},
        transport={"fuse": False, "recv_buf_max_chunk": -1},
        storage={"roots": [Path("/a"), b"/b"]},
        drain={"timeout": datetime.timedelta(minutes=1.5), "exit_when_idle": 0.5},
        tables=[{"match": "items*", "max_size": 20 << 30}],
        log=None,
    ) == as_file("""
        server = { memory_limit = 2000000000; compute_threads = 3; allow = [ "::1" ];
                   queue_depth = { RunGraph = 7; }; };
        transport = { fuse = false; recv_buf_max_chunk = -1; };
        storage = { roots = [ "/a", "/b" ]; };
        drain = { timeout = "90s"; exit_when_idle = "500ms"; };
        tables = ( { match = "items*"; max_size = "20G"; } );""") != serve()


def test_text_stays_text(user):
    text = '/a"; }; log = { level = "debug\\\n@include "x"\t\\x41 # é \U0001f600\x7f\\'
    user.serve(f"tensorworker.serve(storage={{'roots': [{text!r}]}})")
    assert json.dumps([text]) in json.dumps(user.ask("config"))


def test_a_config_proto_gives_defaults(serve, as_file):
    config = ConfigProto(operation_timeout_in_ms=1500, inter_op_parallelism_threads=9,
                         device_count={"GPU": 0}, allow_soft_placement=True)
    config.rpc_options.cache_rpc_response = True
    config.rpc_options.num_channels_per_target = 2
    config.graph_options.rewrite_options.meta_optimizer_iterations = 1
    config.experimental.collective_group_leader = "/job:ps/replica:0/task:0"
    config.experimental.recv_buf_max_chunk = 8192
    assert serve(config=config, transport={"recv_buf_max_chunk": "2K"}) == as_file("""
        server = { operation_timeout = "1.5s"; };
        response_cache = { enabled = true; };
        collectives = { leader = "/job:ps/replica:0/task:0"; };
        transport = { recv_buf_max_chunk = "2K"; };""")


@pytest.mark.parametrize("arguments, message", [
    ({"storge": {"roots": ["/a"]}}, "^unknown group storge.*storage"),
    ({"memory_limit": "1G"}, "server.memory_limit"),
    ({"server": {"memory_limit": "lots"}}, "^server.memory_limit: .*a size"),
    ({"storage.roots": ["/a"]}, "'storage.roots' cannot name a setting"),
    ({"server": {"a = 1; b": 1}}, "cannot name a setting"),
    ({"storage": {"roots": {"/a"}}}, "storage.roots: a setting cannot be a set"),
    ({"storage": {"roots": ["/a\0b"]}}, "storage.roots: .*NUL"),
    ({"storage": {"roots": [b"/\xff"]}}, "storage.roots: .*not UTF-8"),
    ({"config_file": "/absent"}, "cannot read /absent"),
    ({"config_file": "/dev/null", "log": {"level": "info"}}, "belong in that file:\nlog"),
    ({"protocol": "grpc+verbs"}, r"protocol='grpc\+verbs'"),
    ({"start": False}, "start=False"),
    ({"job_name": "ps"}, "need a cluster"),
    ({"cluster": "a:1"}, "not a str"),
    ({"cluster": JOBS}, "^job_name: "),
    ({"cluster": JOBS, "job_name": "ps", "task_index": 2}, "^task_index: job ps has no task 2"),
    ({"cluster": tf.train.ServerDef(port=1)}, "ServerDef's port"),
    ({"config": {"server": {}}}, "must be a ConfigProto"),
    ({"config": ConfigProto(isolate_session_state=True)}, "config.isolate_session_state"),
    ({"config": ConfigProto(graph_options={"enable_bfloat16_sendrecv": True})},
     "config.graph_options.enable_bfloat16_sendrecv"),
])
def test_a_wrong_argument_is_named_and_changes_nothing(serve, arguments, message):
    before = dict(os.environ), os.listdir("/proc/self/fd")
    with pytest.raises((TypeError, ValueError), match=message):
        serve(**arguments)
    assert before == (dict(os.environ), os.listdir("/proc/self/fd"))


def test_there_must_be_a_cluster(serve, monkeypatch):
    monkeypatch.delenv("TF_CONFIG")
    with pytest.raises(ValueError, match="no cluster"):
        serve()
