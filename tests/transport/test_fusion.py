"""Steps whose tensors pass between daemons in streams. A stock task is the master."""

import concurrent.futures

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from cluster import until
from fusing import Daemons, needs_daemon

pytestmark = needs_daemon
A, B, STOCK = "/job:a/task:0", "/job:b/task:0", "/job:stock/task:0"


@pytest.fixture(scope="module")
def all_tasks(tmp_path_factory):
    with Daemons(tmp_path_factory.mktemp("fusion"), "stock", "a", "b") as tasks:
        tasks.start("stock", "a", "b")
        yield tasks


@pytest.fixture
def tasks(all_tasks):
    """The daemons are new, so their counters start at 0."""
    all_tasks.stop_daemons()
    for job in "ab":
        all_tasks.restart(job, 0)
    with tf.Graph().as_default():
        yield all_tasks


@pytest.fixture
def background():
    pool = concurrent.futures.ThreadPoolExecutor()
    yield pool.submit
    pool.shutdown(wait=False)


def connect(tasks):
    """TensorFlow would otherwise fold away the transfers of constants."""
    config = tf.ConfigProto(operation_timeout_in_ms=30_000)
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    session = tf.Session("grpc://" + tasks.address("stock"), config=config)

    def reaches_all():  # The master's channels may still lead to daemons that are gone.
        try:
            return session.list_devices()
        except tf.errors.UnavailableError:
            return False
    until(reaches_all)
    return session


def on(device, function, *arguments, **keywords):
    with tf.device(device):
        return function(*arguments, **keywords)


def moved(values, source, target):
    return [on(target, tf.identity, on(source, tf.constant, value)) for value in values]


def gated(source=A):
    """A value that B needs, and the op that lets `source` produce it."""
    with tf.device(source):
        queue = tf.FIFOQueue(1, [tf.int32], shapes=[[]], shared_name="gate")
        held, release = queue.dequeue(name="held"), queue.enqueue(41)
    return on(B, lambda: held + 1), release


def calls(tasks, job):
    """How many streams, and how many RecvTensor calls, `job` has been asked."""
    rows = [tasks.method(job, name) for name in ("Pull", "RecvTensor")]
    return tuple(row["calls"] + row["in_flight"] for row in rows)


def test_large_gradients_are_applied_as_they_arrive(tasks):
    """From its second step on, each has a call of its own. One is also read by another op."""
    gradient = np.random.default_rng(0).normal(size=[301, 1001]).astype(np.float32)
    weights, steps = [], []
    for device in A, STOCK:
        for is_shared in False, True:
            [arrived] = moved([gradient], B, device)
            with tf.device(device):
                weights.append(tf.Variable(tf.ones_like(gradient), use_resource=True))
                update = tf.train.AdamOptimizer(0.1).apply_gradients([(arrived, weights[-1])])
                steps.append([update, tf.reduce_max(arrived) if is_shared else []])
    with connect(tasks) as session:
        session.run(tf.global_variables_initializer())
        for _ in range(3):
            assert session.run(steps)[1][1] == gradient.max()
        results = session.run(weights)
    np.testing.assert_allclose(results[:2], results[2:], atol=1e-5)


def test_a_step_shares_one_call(tasks):
    values = [np.full([i], i, np.float32) for i in range(200)]
    values += [np.array([b"", b"a\0b" * 1000], object), np.array(True), np.zeros([2, 0], np.int64)]
    results = moved(values, A, B)
    with connect(tasks) as session:
        for _ in range(3):
            np.testing.assert_equal(session.run(results), values)
    assert calls(tasks, "a") == (3, 0)
    for job in "ab":
        stats = tasks.ask(job, "stats")
        assert (stats["fused_calls"], stats["tensors_per_call"]) == (3, len(values))
    until(lambda: not tasks.peer("b", "a")["in_flight"])
    peer = tasks.peer("b", "a")
    assert (peer["calls"], peer["errors"]) == (3, 0)
    assert peer["received_bytes"] > 3 * sum(value.nbytes for value in values[:200])


def test_ping_pong(tasks):
    value = on(A, tf.constant, 1, tf.int64)
    for turn in range(40):
        value = on((B, A)[turn % 2], lambda: value * 2 + turn % 2)
    with connect(tasks) as session:
        assert session.run(value) == 4**20 + (4**20 - 1) // 3
    assert calls(tasks, "b") == (1, 0)


def test_a_loop_across_tasks_with_dead_branches(tasks):
    def body(i, total):
        square = on(B, lambda: i * i)
        chosen = tf.cond(tf.equal(i % 3, 0), lambda: on(B, lambda: square + 1),
                         lambda: on(B, lambda: -square))
        return i + 1, total + chosen

    was_enabled = tf.control_flow_v2_enabled()
    tf.disable_control_flow_v2()
    try:
        _, total = on(A, tf.while_loop, lambda i, _: i < 100, body, [0, 0])
    finally:
        if was_enabled:
            tf.enable_control_flow_v2()
    with connect(tasks) as session:
        assert session.run(total) == sum(-i * i if i % 3 else i * i + 1 for i in range(100))
    stats = tasks.ask("b", "stats")
    assert calls(tasks, "b")[1] == 0 and stats["fused_tensors"] > 500


def test_a_dead_tensor_stays_dead(tasks):
    choice = tf.placeholder(tf.bool, [])
    unchosen, chosen = on(A, tf.raw_ops.Switch, data=7, pred=choice)
    merged = on(B, lambda: tf.raw_ops.Merge(inputs=[unchosen + 1, chosen + 2]))
    with connect(tasks) as session:
        assert [tuple(session.run(merged, {choice: c})) for c in (False, True)] == [(8, 0), (9, 1)]
    assert calls(tasks, "a") == (2, 0)


def test_large_tensors_get_calls_of_their_own_once_they_are_known(tasks):
    sizes = [3, 1 << 20, *[15_000] * 6, 5 << 20, 0]
    sums = [on(B, tf.reduce_sum, on(A, lambda: tf.range(size) % 7)) for size in sizes]
    with connect(tasks) as session:
        for expected_calls in ((1, 0), (2, 2)):
            assert session.run(sums) == [(np.arange(size) % 7).sum() for size in sizes]
            assert calls(tasks, "a") == expected_calls


@pytest.mark.parametrize("count, size", [(16, 2 << 20), (300, 50_000)])
def test_more_than_the_memory_limit_passes_through(tasks, count, size):
    tasks.restart("b", 0, settings='server = { memory_limit = "48M"; };')
    sums = [on(B, tf.reduce_sum, on(A, tf.fill, [size], i)) for i in range(count)]
    with connect(tasks) as session:
        for _ in range(2):
            assert session.run(sums) == [i * size for i in range(count)]


def test_a_tensor_that_does_not_fit_fails_its_step_only(tasks):
    tasks.restart("b", 0, settings='server = { memory_limit = "8M"; };')
    size = tf.placeholder(tf.int32, [1])
    total = on(B, tf.reduce_sum, on(A, tf.fill, size, 1))
    with connect(tasks) as session:
        with pytest.raises(tf.errors.ResourceExhaustedError, match="server.memory_limit"):
            session.run(total, {size: [4 << 20]})
        assert session.run(total, {size: [5]}) == 5


def test_a_senders_failure_reaches_the_client(tasks):
    result = on(B, tf.identity, on(A, lambda: tf.constant(1) // 0))
    with connect(tasks) as session, pytest.raises(tf.errors.InvalidArgumentError, match="zero"):
        session.run(result)
    until(lambda: not tasks.method("a", "Pull")["in_flight"])


def test_a_peer_killed_mid_stream(tasks, background):
    result, _ = gated()
    with connect(tasks) as session:
        step = background(session.run, [result, *moved([1, 2], A, B)])
        until(lambda: tasks.ask("b", "stats")["fused_tensors"] == 2)
        (pulled,) = tasks.pulling("b")
        assert "held" in pulled
        tasks.kill("a", 0)
        with pytest.raises(tf.errors.UnavailableError):
            step.result()
        assert tasks.pulling("b") == []
        tasks.restart("a", 0)  # The master waits for it when the session closes.
    with tf.Graph().as_default(), connect(tasks) as session:
        assert session.run(moved([5], A, B)) == [5]


def test_a_receiver_killed_mid_stream_leaves_nothing_behind(tasks, background):
    result, _ = gated()
    with connect(tasks) as session:
        step = background(session.run, result)
        until(lambda: tasks.ask("a", "stats")["receives_waiting"])
        tasks.kill("b", 0)
        with pytest.raises(tf.errors.UnavailableError):
            step.result()
        until(lambda: not tasks.method("a", "Pull")["in_flight"])
        assert tasks.ask("a", "stats")["receives_waiting"] == 0
        tasks.restart("b", 0)


def test_a_stock_peer_is_asked_for_a_stream_once(tasks):
    results = moved(range(5), STOCK, B) + moved(range(5), A, B) + moved(range(5), A, STOCK)
    with connect(tasks) as session:
        for _ in range(4):
            assert session.run(results) == [*range(5)] * 3
    stock = tasks.peer("b", "stock")
    assert (stock["calls"], stock["errors"]) == (1 + 4 * 5, 0)
    assert calls(tasks, "a") == (4, 4 * 5)


def test_it_can_be_turned_off(tasks):
    tasks.restart("b", 0, settings="transport = { fuse = false; };")
    with connect(tasks) as session:
        assert session.run(moved(range(5), A, B)) == [*range(5)]
    assert calls(tasks, "a") == (0, 5)


def test_a_traced_step_lists_its_transfers(tasks):
    result = on(B, tf.identity, on(A, tf.constant, [1.0] * 250, name="travelling"))
    metadata = tf.RunMetadata()
    with connect(tasks) as session:
        session.run(result, options=tf.RunOptions(trace_level="FULL_TRACE"), run_metadata=metadata)
    labels = [node.timeline_label for device in metadata.step_stats.dev_stats
              for node in device.node_stats if node.node_name == "RecvTensor"]
    assert calls(tasks, "a") == (1, 0)
    assert any("travelling" in label for label in labels), labels


def test_a_slow_peer_is_not_taken_for_a_dead_one(tasks, background):
    """The wait outlasts the timeout, and more probes than a stock server would allow as pings."""
    tasks.restart("b", 0, settings='transport = { peer_timeout = "1s"; };')
    results, releases = zip(gated(A), gated(STOCK))
    with connect(tasks) as session:
        step = background(session.run, results)
        until(lambda: tasks.method("a", "Check")["calls"] >= 9)
        session.run(releases)
        assert step.result() == (42, 42)
