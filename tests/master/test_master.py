"""The daemon as a session's master, over a daemon and a stock task."""

from concurrent.futures import ThreadPoolExecutor

import contextlib
import grpc
import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from google.protobuf import message_factory
from tensorflow.core.protobuf import config_pb2
from tensorflow.python.ops import collective_ops

import schema
from cluster import Cluster, Daemon, daemon_under_test, free_address, until
from programs import session_control_flow as flow

PS = "/job:ps/task:0"


@pytest.fixture
def cluster(tmp_path):
    with Cluster({"ps": 1, "worker": 1}, ("ps", "worker"), tmp_path, daemon_under_test()) as made:
        made.start("ps", "worker")
        with tf.Graph().as_default():
            yield made
        made.stop("worker", 0)


def connect(cluster, **config):
    return tf.Session(f"grpc://{cluster.spec['worker'][0]}", config=tf.ConfigProto(**config))


def ask(cluster, job, command):
    return Daemon(cluster, job).ask(command)


def variable(value):
    with tf.device(PS):
        return tf.Variable(value, name="v", use_resource=True)


def dequeue():
    with tf.device(PS):
        return tf.FIFOQueue(1, tf.int32).dequeue()


def test_stock_tasks_run_its_partitions(tmp_path):
    with Cluster({"ps": 2, "worker": 1}, ("worker", ), tmp_path, daemon_under_test()) as mixed:
        mixed.start("ps", "worker")
        target = f"grpc://{mixed.spec['worker'][0]}"
        was_v2 = tf.control_flow_v2_enabled()
        tf.disable_control_flow_v2()
        try:
            assert len(flow.play_all(target)) == 12  # each checks its own results
        finally:
            (tf.enable_control_flow_v2 if was_v2 else tf.disable_control_flow_v2)()


def test_a_missing_task_is_named_unless_filtered_out(cluster):
    cluster.kill("ps", 0)
    with pytest.raises(tf.errors.DeadlineExceededError, match="/job:ps/replica:0/task:0 at"):
        connect(cluster, operation_timeout_in_ms=1500).run(tf.no_op())
    assert connect(cluster, device_filters=["/job:worker"]).run(tf.constant(3)) == 3


def test_isolation_and_reset(cluster):
    v = variable(1)
    connect(cluster).run(v.initializer)
    assert connect(cluster).run(v) == 1
    with pytest.raises(tf.errors.FailedPreconditionError):
        connect(cluster, isolate_session_state=True).run(v)
    tf.Session.reset(f"grpc://{cluster.spec['worker'][0]}")
    with pytest.raises(tf.errors.FailedPreconditionError):
        connect(cluster).run(v)


def test_a_session_can_bring_its_cluster(cluster):
    spec = {"head": cluster.spec["worker"], "store": {3: cluster.spec["ps"][0]}}
    session = connect(cluster, cluster_def=tf.train.ClusterSpec(spec).as_cluster_def())
    with tf.device("/job:store/task:3"):
        negated = -tf.constant(2)
    assert session.run(negated) == -2
    elsewhere = tf.train.ClusterSpec({"head": [free_address()]}).as_cluster_def()
    with pytest.raises(tf.errors.InvalidArgumentError, match="master's address"):
        connect(cluster, cluster_def=elsewhere).run(negated)


def test_a_timeout_and_a_close_leave_nothing_behind(cluster):
    blocked, session = dequeue(), connect(cluster)
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(blocked, options=tf.RunOptions(timeout_in_ms=200))
    until(lambda: not ask(cluster, "worker", "waits")["waits"])
    with ThreadPoolExecutor() as pool:
        step = pool.submit(session.run, blocked)
        until(lambda: "answer" in {w["reason"] for w in ask(cluster, "worker", "waits")["waits"]})
        session.close()
        assert isinstance(step.exception(), tf.errors.CancelledError)
    for job in ("ps", "worker"):
        until(lambda: not any(ask(cluster, job, "stats")[key]
                              for key in ("sessions", "master_sessions", "steps_known")))


def test_the_cause_is_reported(cluster):
    blocked = dequeue()
    with tf.device(PS):
        failing = tf.gather([1], tf.placeholder_with_default(5, []), name="culprit")
    with pytest.raises(tf.errors.InvalidArgumentError, match="culprit"):
        connect(cluster).run([blocked, failing + 1])


def test_a_restarted_task_aborts_the_session(cluster):
    v, session = variable(1), connect(cluster)
    session.run(v.initializer)
    cluster.restart("ps", 0)
    with pytest.raises(tf.errors.AbortedError):
        session.run(v)


def test_traces_and_partitions_cover_every_task(cluster):
    v, session, metadata = variable(1), connect(cluster), tf.RunMetadata()
    session.run(v.initializer)
    session.run(v + 1, run_metadata=metadata, options=tf.RunOptions(
        trace_level=tf.RunOptions.FULL_TRACE, output_partition_graphs=True))
    assert len(metadata.partition_graphs) == 2
    assert {stats.device.split("/")[1] for stats in metadata.step_stats.dev_stats} == {
        "job:ps", "job:worker"}


def test_the_cache_is_bounded_and_spares_callables(cluster):
    with tf.device(PS):
        fed = tf.placeholder(tf.int32, [])
        sums = [fed + i for i in range(300)]
    session = connect(cluster)
    add_seven = session._make_callable_from_options(
        config_pb2.CallableOptions(feed=[fed.name], fetch=[sums[7].name]))
    assert [session.run(total, {fed: 1}) for total in sums + sums[-1:]] == [*range(1, 301), 300]
    assert ask(cluster, "worker", "stats")["master_compilations"] == 300
    assert add_seven(np.int32(2))[0] == 9
    until(lambda: ask(cluster, "ps", "sessions")["sessions"][0]["graphs"] == 257)


def test_a_refused_part_of_a_partial_run_changes_nothing(cluster):
    first, second = tf.placeholder(tf.int32, []), tf.placeholder(tf.int32, [])
    total, session = first + second, connect(cluster)
    handle = session.partial_run_setup([total], [first, second])
    with pytest.raises(tf.errors.InvalidArgumentError, match="can't be computed"):
        session.partial_run(handle, total, {first: 1})
    assert session.partial_run(handle, total, {first: 1, second: 2}) == 3


def test_a_drain_refuses_steps(cluster):
    one, session = tf.constant(1), connect(cluster)
    session.partial_run_setup([one], [])  # never used: it must not keep the daemon from stopping
    session.run(one)
    ask(cluster, "worker", "drain")
    with pytest.raises(tf.errors.UnavailableError, match="draining"):
        session.run(one)


def test_two_masters_meet_in_a_collective(cluster):
    for job in ("ps", "worker"):
        cluster.restart(job, 0, settings='collectives = { leader = "/job:ps/replica:0/task:0"; };')

    def reduce(job, value):
        with tf.Graph().as_default(), tf.device(f"/job:{job}/task:0"):
            total = collective_ops.all_reduce(tf.constant([value]), 2, 1, 1, timeout=30)
            with tf.Session(f"grpc://{cluster.spec[job][0]}") as session:
                return [session.run(total)[0] for _ in range(3)]

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(reduce, ("ps", "worker"), (1.0, 2.0))) == [[3, 3, 3]] * 2


def call(channel, method, **fields):
    request, response = (
        message_factory.GetMessageClass(
            schema.pool().FindMessageTypeByName(f"tensorflow.{method}{kind}"))
        for kind in ("Request", "Response"))
    return response.FromString(channel.unary_unary(f"/tensorflow.MasterService/{method}")(
        request(**fields).SerializeToString(), timeout=30))


def test_stale_requests_are_refused_and_a_vanished_client_expires(cluster):
    cluster.restart("worker", 0, settings='server = { expire_after = "1s"; };')
    with grpc.insecure_channel(cluster.spec["worker"][0], [("grpc.enable_http_proxy", 0)]) as line:
        handle = call(line, "CreateSession",
                      graph_def={"node": [{"name": "n", "op": "NoOp"}]}).session_handle
        step = {"session_handle": handle, "store_errors_in_response_body": True}
        assert [call(line, "RunStep", target=[target], request_id=number, **step).status_code
                for target, number in (("n", 1), ("n", 1), ("m", 2))] == [
                    tf.errors.OK, tf.errors.ABORTED, tf.errors.NOT_FOUND]
        with pytest.raises(grpc.RpcError, match="Current version is 0"):
            call(line, "ExtendSession", session_handle=handle, current_graph_version=4)
        assert len(call(line, "ListDevices").remote_device) == 1
    until(lambda: not ask(cluster, "ps", "stats")["sessions"])


def test_masters_that_booted_under_one_name_keep_their_sessions(tmp_path_factory):
    with contextlib.ExitStack() as stack, tf.Graph().as_default():
        tasks = [stack.enter_context(Cluster({"local": 1}, ["local"], tmp_path_factory.mktemp("m"),
                                             daemon_under_test())) for _ in range(3)]
        for task in tasks:
            task.start("local")
        ps, *workers = (task.spec["local"][0] for task in tasks)
        value, sessions = variable(7), []
        for index, address in enumerate(workers):
            spec = tf.train.ClusterSpec({"ps": [ps], "worker": {index: address}})
            config = tf.ConfigProto(cluster_def=spec.as_cluster_def())
            sessions.append(stack.enter_context(tf.Session(f"grpc://{address}", config=config)))
            sessions[-1].run(value.initializer)
        assert [session.run(value) for session in sessions] == [7, 7]


def test_debug_watches_are_refused_by_name(cluster):
    options = tf.RunOptions(debug_options=dict(debug_tensor_watch_opts=[dict(node_name="v")]))
    with connect(cluster) as session, pytest.raises(tf.errors.UnimplementedError, match="debug_"):
        session.run(variable(1).initializer, options=options)


def test_the_servers_timeout_is_for_sessions_that_set_none(cluster):
    cluster.restart("worker", 0, settings='server = { operation_timeout = "1s"; };')
    blocked = dequeue()
    with pytest.raises(tf.errors.DeadlineExceededError), connect(cluster) as session:
        session.run(blocked)


def test_peers_are_found_by_the_systems_resolver(cluster):
    """Only getaddrinfo knows this spelling of the loopback address."""
    spec = {**cluster.spec, "ps": [cluster.spec["ps"][0].replace("127.0.0.1", "127.1")]}
    value = variable(7)
    with connect(cluster, cluster_def=tf.train.ClusterSpec(spec).as_cluster_def(),
                 operation_timeout_in_ms=30_000) as session:
        session.run(value.initializer)
        assert session.run(value) == 7
