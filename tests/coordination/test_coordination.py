"""Coordination where the daemon does more than a stock task: as a member, when preempted, and at
its limits. programs/wire_coordination.py holds the leader's answers against stock's."""

import json
import signal
import socket

import grpc
import pytest
import tensorflow.compat.v1 as tf

import wire
from coordination_wire import Leader, enrol, held, task, verdict
from eager_wire import FLOAT, floats, op, send

NOTICE = "TF_DEFAULT_PREEMPTION_NOTICE_KEY"
LONG_GRACE = 'drain = { preemption_grace = "1h"; };'
LEADER = "/job:ps/replica:0/task:1"


class Pair:
    """ps0, the member under test, and ps1, which leads. The workers' ports accept and are mute."""

    def __init__(self, start, settings, config):
        self.member = start(settings, {"ps": 2, "worker": 2})
        self.cluster, self.config = self.member.cluster, dict(heartbeat_timeout_in_ms=600_000)
        self.config.update(config)
        self.mute = [socket.create_server(("127.0.0.1", int(address.split(":")[1])))
                     for address in self.cluster.spec["worker"]]

    def enrol(self, index, **config):
        worker = wire.Worker(self.cluster.spec["ps"][index])
        if index:
            self.leader = Leader(worker.channel)
        return enrol(worker, self.cluster.spec, index, LEADER, **(self.config | config))

    def join(self):
        self.enrol(1)
        self.context = self.enrol(0)
        self.until_member("connected")
        return self

    def until_member(self, state):
        """Unlike Task.until, this goes on while the leader gives no states."""
        for _ in range(10_000):
            answer = json.loads(self.member.ctl("--json", "tasks").stdout)
            if state in (answer["membership"], answer["membership_error"]):
                return answer
        raise AssertionError(answer)

    def notice(self):
        return self.leader.start("GetKeyValue", key=NOTICE).result().kv.value


@pytest.fixture
def pair(start):
    pairs = []

    def pair(settings="", **config):
        pairs.append(Pair(start, settings, config))
        return pairs[-1]
    yield pair
    for made in pairs:
        for listener in made.mute:
            listener.close()


@pytest.fixture
def lead(start):
    """A daemon that leads jobs which never start. It must stop in order afterwards."""
    daemon = start('drain = { preemption_grace = 0; };')

    def lead(jobs={"worker": 2}, **config):
        config = dict(heartbeat_timeout_in_ms=600_000) | config
        leader = Leader(daemon.worker.channel)
        leader.daemon = daemon
        leader.context = enrol(daemon.worker, daemon.cluster.spec, jobs=jobs, **config)
        return leader
    yield lead
    daemon.stop()


# As a member


def test_a_member_waits_for_its_leader_and_signs_off_after_its_last_client(pair):
    tasks = pair(enable_health_check=True)
    assert tasks.member.ask("tasks")["leader"] is None
    first, second = tasks.enrol(0), tasks.enrol(0)
    tasks.until_member("Coordination service is not enabled.")
    assert tasks.member.ctl("tasks").returncode == 1

    tasks.enrol(1)
    tasks.leader.until("ps0", 3)
    first.call("CloseContext")
    answer = tasks.until_member("connected")
    assert (answer["coordinated"], answer["leader"], answer["is_leader"]) == (True, LEADER, False)
    second.call("CloseContext")
    assert tasks.leader.until("ps0", 2) == "ps0 2 0"
    assert not tasks.member.ask("tasks")["coordinated"]
    tasks.member.stop()


def test_tasks_shows_what_the_leader_knows(pair):
    tasks = pair(enable_health_check=True).join()
    tasks.leader.until("ps1", 3)
    tasks.leader.register("worker1")
    tasks.leader.fail("worker1", message="bad\x1b[2Jshard")
    rows = tasks.member.ask("tasks")["tasks"]
    assert [row["state"] for row in rows] == ["connected", "connected", "disconnected", "error"]
    assert rows[3] == dict(task="/job:worker/replica:0/task:1", state="error", code="DATA_LOSS",
                           error="bad\x1b[2Jshard")
    shown = tasks.member.ctl("tasks", check=True).stdout
    assert "DATA_LOSS" in shown and "\x1b" not in shown


def test_a_member_registers_again_with_a_restarted_leader(pair):
    tasks = pair(enable_health_check=True, heartbeat_timeout_in_ms=2000).join()
    tasks.cluster.restart("ps", 1)
    tasks.enrol(1, heartbeat_timeout_in_ms=600_000)
    tasks.leader.until("ps0", 3)


def test_a_member_that_was_given_up_comes_back_with_the_next_context(pair):
    tasks = pair(enable_health_check=True, heartbeat_timeout_in_ms=2000).join()
    tasks.member.process.send_signal(signal.SIGSTOP)
    assert tasks.leader.until("ps0", 4) == "ps0 4 14"
    tasks.member.process.send_signal(signal.SIGCONT)
    tasks.until_member("error")
    tasks.enrol(0)
    tasks.leader.until("ps0", 3)


@pytest.mark.parametrize("allowed", [True, False])
def test_a_member_that_restarts_unnoticed_returns_if_that_is_allowed(pair, allowed):
    tasks = pair(enable_health_check=True, allow_new_incarnation_to_reconnect=allowed,
                 cluster_register_timeout_in_ms=60_000 if allowed else 1000).join()
    tasks.cluster.restart("ps", 0)
    tasks.enrol(0)
    tasks.until_member("connected" if allowed else "error")
    assert tasks.leader.states("ps0") == ["ps0 3 0" if allowed else "ps0 4 10"]


@pytest.mark.parametrize("polls", [False, True])
def test_a_failure_aborts_only_the_steps_that_wait_for_that_task(pair, polls):
    tasks = pair(enable_health_check=True, poll_for_error_from_service_at_startup=polls).join()
    member = tasks.member

    def pull(index):
        sender = f"/job:worker/replica:0/task:{index}/device:CPU:0"
        return member.run(lambda: tf.raw_ops.Recv(
            tensor_type=tf.float32, tensor_name="x", send_device=sender,
            send_device_incarnation=1, recv_device=member.worker.device))

    spared, doomed = pull(0), pull(1)
    member.until("waits", lambda answer: len(answer["waits"]) == 2)
    tasks.leader.register("worker1")
    assert tasks.leader.fail("worker1") == "OK"
    assert wire.outcome(doomed) == "DATA_LOSS"
    assert "/job:worker/replica:0/task:1 has failed: bad shard" in doomed.details()
    assert [wait["task"] for wait in member.ask("waits")["waits"]] == [
        "/job:worker/replica:0/task:0"]
    assert not spared.done()
    spared.cancel()


def test_a_failure_aborts_the_eager_collective_that_waits_for_that_task(pair):
    tasks = pair(enable_health_check=True, collective_leader="/job:worker/replica:0/task:1").join()
    size = dict(tensor=dict(dtype="DT_INT32", int_val=[2]))
    reduce = op(1, "CollectiveReduceV2", dict(tensor=floats([1])), size, size, size, T=FLOAT,
                merge_op=dict(s=b"Add"), final_op=dict(s=b"Id"))
    call = tasks.context.start("Enqueue", queue=[reduce])
    tasks.member.until("waits", lambda answer: answer["waits"])
    tasks.leader.register("worker1")
    tasks.leader.fail("worker1")
    assert wire.outcome(call) == "DATA_LOSS"
    tasks.context.call("Enqueue", queue=[send(2, 1.0)])


# Preemption


def test_sigterm_publishes_the_notice_and_serves_until_a_second_signal(pair):
    tasks = pair(LONG_GRACE, enable_health_check=True).join()
    tasks.member.process.send_signal(signal.SIGTERM)
    assert tasks.notice() == b"/job:ps/task:0"
    tasks.member.assign({"saved": 1.0})
    assert tasks.member.ask("status")["state"] == "serving"
    tasks.member.stop()
    assert tasks.leader.states("ps0") == ["ps0 4 14"]


@pytest.mark.parametrize("grace", ['"200ms"', "0"])
def test_the_grace_ends_by_itself(pair, grace):
    tasks = pair(f"drain = {{ preemption_grace = {grace}; }};", enable_health_check=True).join()
    tasks.member.stop()
    assert tasks.notice() == b"/job:ps/task:0"


def test_the_grace_ends_when_the_job_has_left(pair):
    tasks = pair(LONG_GRACE, enable_health_check=True).join()
    tasks.member.process.send_signal(signal.SIGTERM)
    tasks.notice()
    tasks.context.call("CloseContext")
    assert tasks.member.process.wait(120) == 0
    assert tasks.leader.states("ps0") == ["ps0 2 0"]


def test_sigint_is_no_preemption(pair):
    tasks = pair(LONG_GRACE, enable_health_check=True).join()
    tasks.member.process.send_signal(signal.SIGINT)
    assert tasks.member.process.wait(120) == 0
    assert tasks.leader.ask("TryGetKeyValue", key=NOTICE) == "NOT_FOUND marked"


def test_a_frozen_leader_does_not_hold_up_a_stop(pair):
    tasks = pair("drain = { preemption_grace = 0; };", enable_health_check=True).join()
    tasks.cluster.processes["ps", 1].send_signal(signal.SIGSTOP)
    tasks.member.stop()


def test_systemd_is_asked_to_wait_for_the_grace(pair, tmp_path, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(tmp_path / "notify"))
        manager.settimeout(120)
        monkeypatch.setenv("NOTIFY_SOCKET", str(tmp_path / "notify"))
        tasks = pair(LONG_GRACE, enable_health_check=True).join()
        tasks.member.process.send_signal(signal.SIGTERM)
        while not (notice := manager.recv(4096)).startswith(b"EXTEND_TIMEOUT_USEC="):
            continue
    assert int(notice.split(b"=")[1]) > 3600e6


# As the leader


def test_a_stop_ends_every_wait(lead):
    leader = lead()
    for worker in ("worker0", "worker1"):
        leader.register(worker)
    workers = [task("worker0"), task("worker1")]
    calls = [leader.start("GetKeyValue", key="never"),
             leader.start("GetAliveTasks", requesting_task=workers[0], tasks=workers),
             held(lambda: leader.start("WaitForAllTasks", source_task=workers[0])),
             held(lambda: leader.start("PollForError", source_task=workers[0])),
             leader.wait_at("never", "worker0")]
    leader.daemon.stop()
    assert [wire.outcome(call) for call in calls] == ["UNAVAILABLE"] * 5


def test_a_poll_is_answered_with_the_failure_of_a_job_that_cannot_recover(lead):
    leader = lead({"worker": 2, "reader": 1}, recoverable_jobs=["reader"])
    for name in ("worker0", "worker1", "reader0"):
        leader.register(name)
    poll = held(lambda: leader.start("PollForError", source_task=task("worker0")))
    leader.fail("reader0", code=5)
    leader.fail("worker1")
    assert (verdict(poll), poll.details()) == ("DATA_LOSS marked", "bad shard")
    assert leader.ask("PollForError", "worker0") == "DATA_LOSS marked"
    assert leader.ask("PollForError", "worker1") == "FAILED_PRECONDITION marked"


def test_a_recoverable_task_rejoins_a_barrier(lead):
    leader = lead()
    leader.register("worker0*")
    stale = leader.wait_at("step", "worker0*")
    assert leader.register("worker0*", incarnation=2) == "OK"
    assert verdict(stale) == "CANCELLED marked step 0"
    other = leader.wait_at("step", "worker1")
    assert [verdict(leader.barrier("step", "worker0*")), verdict(other)] == ["OK 0"] * 2


@pytest.mark.parametrize("method, config", [
    ("RegisterTask", dict(cluster_register_with_barrier=True, cluster_register_timeout_in_ms=50)),
    ("ShutdownTask", dict(shutdown_barrier_timeout_in_ms=50))])
def test_a_straggler_at_the_start_or_the_end_fails_all(lead, method, config):
    leader = lead(**config)
    call = leader.start(method, source_task=task("worker0"))
    assert wire.outcome(call) == "DEADLINE_EXCEEDED"
    assert call.details().endswith("1 of 2 tasks: /job:worker/replica:0/task:1")
    assert [state.split()[1] for state in leader.states("worker0", "worker1")] == ["4", "4"]


def test_state_outlasts_a_client_but_not_other_settings(lead):
    leader = lead()
    leader.put("epoch")
    ignored = lead({"other": 1})
    assert leader.register("other0") == "INVALID_ARGUMENT marked"
    for client in (leader, ignored):
        client.context.call("CloseContext")
    again = lead()
    assert again.ask("TryGetKeyValue", key="epoch") == "OK"
    again.context.call("CloseContext")
    assert lead({"other": 1}).register("other0") == "OK"
    assert leader.ask("TryGetKeyValue", key="epoch") == "NOT_FOUND marked"


def test_the_store_is_bounded(lead):
    leader, value = lead(), bytes(15 << 20)
    answers = [leader.put(f"big/{i}", value) for i in range(18)]
    assert answers == ["OK"] * 17 + ["RESOURCE_EXHAUSTED marked"]
    assert leader.put("big/0", value, allow_overwrite=True) == "OK"
    assert leader.ask("DeleteKeyValue", key="big") == "OK"
    assert leader.put("again", value) == "OK"
    assert [leader.put("k" * size) for size in (4096, 4097)] == ["OK", "INVALID_ARGUMENT marked"]


def test_old_barriers_are_forgotten_and_open_ones_are_bounded(lead):
    leader, limit = lead({"worker": 100_000}), 671
    alone = dict(source="worker0", tasks=["worker0"])
    for i in range(limit + 1):
        assert verdict(leader.barrier(f"step{i}", **alone)) == "OK 0"
    assert verdict(leader.barrier("step0", counter=1, **alone)) == "OK 1"

    for i in range(limit):
        leader.wait_at(f"open{i}", "worker0").cancel()
    assert verdict(leader.barrier("more", **alone)) == "RESOURCE_EXHAUSTED marked more -1"
    assert leader.ask("CancelBarrier", "worker0", barrier_id="open0") == "OK"
    assert verdict(leader.barrier("more", **alone)) == "OK 0"


@pytest.mark.parametrize("jobs", [{"worker": 2}, {"worker": 0}])
def test_requests_without_a_task_are_refused(lead, jobs):
    leader = lead(jobs)
    for method in ("RegisterTask", "Heartbeat", "WaitForAllTasks", "ShutdownTask", "ResetTask",
                   "ReportErrorToTask", "ReportErrorToService", "GetAliveTasks", "PollForError",
                   "Barrier"):
        assert wire.outcome(leader.start(method)) == "INVALID_ARGUMENT", method
    assert wire.outcome(leader.start("GetTaskState", source_task=[{}])) == "INVALID_ARGUMENT"
    assert wire.outcome(leader.barrier("b" * 1025, "worker0")) == "INVALID_ARGUMENT"


def test_extreme_timeouts_mean_for_ever_and_at_once(lead):
    leader = lead(heartbeat_timeout_in_ms=2**63 - 1)
    assert leader.register("worker0") == "OK"
    patient = leader.wait_at("patient", "worker0", ms=2**63 - 1)
    assert wire.outcome(leader.barrier("hasty", "worker0", ms=-2**63)) == "DEADLINE_EXCEEDED"
    assert [verdict(leader.barrier("patient", "worker1")), verdict(patient)] == ["OK 0"] * 2


@pytest.mark.parametrize("config, fault", [
    (dict(leader="/job:nobody/task:0"), "is not in the cluster"),
    (dict(leader="nonsense"), "is not the name of a task"),
    (dict(jobs={"worker": -1}), "cannot coordinate -1 tasks"),
    (dict(jobs={"worker": 2**31 - 1}), "the limit is 100000"),
    (dict(coordinated_job_list=[dict(name="worker", num_tasks=1)] * 2), "listed twice")])
def test_bad_settings_leave_coordination_off(start, config, fault):
    daemon = start()
    with pytest.raises(grpc.RpcError, match=f"(?s)INVALID_ARGUMENT.*{fault}"):
        enrol(daemon.worker, daemon.cluster.spec, **config)
    assert not daemon.ask("tasks")["coordinated"]
    daemon.stop()
