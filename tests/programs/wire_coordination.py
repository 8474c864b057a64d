"""A coordination leader's answers to a bare client that plays all the other tasks."""

import wire
from coordination_wire import Leader, enrol, name, task, verdict

JOBS = {"ps": 2, "worker": 3}
UNDER_TEST = ("ps",)
WORKERS = ("worker0", "worker1", "worker2")
PAIR = WORKERS[:2]


def keys(leader):
    def get(method, key):
        call = leader.start(method, key=key)
        return verdict(call) if call.exception() else str(call.result().kv)

    def below(key):
        answer = leader.start("GetKeyValueDir", directory_key=key).result()
        return str((answer.directory_key, [(entry.key, entry.value) for entry in answer.kv]))

    yield "put", [leader.put(key, key.encode() + b"\0\xff")
                  for key in ("run/b", "//run//a/", "run", "runner", "run/a/x", "", "run/a")]
    yield "overwrite", [leader.put("run", b"", allow_overwrite=True), get("GetKeyValue", "run")]
    yield "get", [get("TryGetKeyValue", key) for key in ("/run///a", "/", "absent", "run/")]
    yield "below", [below(key) for key in ("run", "/run/a//", "ru", "", "runner")]
    waiting = [leader.start("GetKeyValue", key=key) for key in ("late/", "/late")]
    yield "impatient", leader.start("GetKeyValue", seconds=0.1, key="late").code().name
    yield "late", [leader.put("late", b"here"), *(str(call.result().kv) for call in waiting)]
    yield "delete", [leader.ask("DeleteKeyValue", key=key) for key in ("run/a", "absent", "")]
    yield "left", [below("run"), get("TryGetKeyValue", "runner"), get("TryGetKeyValue", "")]


def registration(leader):
    yield "before", [leader.ask(method, "worker0")
                     for method in ("Heartbeat", "ShutdownTask", "ResetTask")]
    yield "stranger", [leader.ask(method, "worker7")
                       for method in ("RegisterTask", "Heartbeat", "ShutdownTask", "ResetTask")]
    yield "unregistered_error", [leader.fail("worker0"), leader.fail("nobody0")]
    yield "register", [leader.register(worker) for worker in (*WORKERS, "worker0")]
    answers = [leader.start(method, source_task=task("worker0"), incarnation=1).result()
               for method in ("RegisterTask", "Heartbeat")]
    yield "one_incarnation", answers[0].leader_incarnation == answers[1].leader_incarnation != 0
    yield "registered", leader.states(*WORKERS)


def devices(leader):
    calls = [leader.start("WaitForAllTasks", source_task=task(worker), device_info=dict(
        device=[dict(type_url=worker, value=bytes([i])) for i in range(2)]))
        for worker in reversed(WORKERS)]
    yield "devices", [str(call.result().device_info) for call in calls]
    again = leader.start("WaitForAllTasks", source_task=task("worker1"))
    yield "devices_again", str(again.result().device_info)


def barriers(leader):
    def meet(*arguments, sources=WORKERS, **options):
        calls = [leader.barrier(arguments[0], source, *arguments[1:], **options)
                 for source in sources]
        return [verdict(call) for call in calls]

    def cancel(barrier_id, counter=0):
        return leader.ask("CancelBarrier", "worker2", barrier_id=barrier_id, counter=counter)

    yield "uses", [meet("epoch", counter=counter) for counter in (0, 1, 2)]
    yield "repeated", meet("epoch", counter=2, sources=["worker1"])
    yield "out_of_step", [meet("epoch", counter=n, sources=["worker1"]) for n in (0, 7, 2)]
    yield "never_begun", meet("", counter=3, sources=["worker1"])  # Stock would drop an id here.
    yield "pair", meet("pair", PAIR, sources=PAIR)
    yield "timeout", meet("slow", sources=PAIR, ms=200) + meet("slow", sources=["worker2"])
    yield "after_timeout", meet("slow", counter=1)
    yield "unknown_task", meet("unknown", ["worker0", "nobody0"], sources=["worker0"])

    waiting = leader.wait_at("conflict", "worker0", PAIR)
    yield "conflict", meet("conflict", WORKERS, sources=["worker1"]) + [verdict(waiting)]
    waiting = leader.wait_at("outsider", "worker0", PAIR)
    yield "outsider", meet("outsider", PAIR, sources=["worker2"]) + [verdict(waiting)]
    waiting = leader.wait_at("cancel", "worker0")
    yield "cancel", [cancel("cancel", 1), cancel("cancel"), verdict(waiting), cancel("cancel")]
    yield "after_cancel", meet("cancel", sources=["worker1"]) + meet("cancel", counter=1)


def roll_call(leader, sources, tasks=WORKERS):
    return [leader.start("GetAliveTasks", requesting_task=task(source), tasks=map(task, tasks))
            for source in sources]


def alive(calls):
    return [" ".join(sorted(map(name, call.result().alive_tasks))) for call in calls]


def failures(leader):
    yield "all_alive", alive(roll_call(leader, WORKERS))
    yield "not_listed", roll_call(leader, ["worker2"], PAIR)[0].code().name

    waiting, unconcerned = leader.wait_at("all", "worker0"), leader.wait_at("two", "worker0", PAIR)
    yield "report", [leader.fail("worker2"), leader.fail("worker2"), verdict(waiting)]
    yield "unconcerned", [verdict(leader.barrier("two", "worker1", PAIR)), verdict(unconcerned)]
    (info,) = leader.start("GetTaskState", source_task=[task("worker2")]).result().task_state
    yield "reported", [info.error_code, "bad shard" in info.error_message, str(info.error_payload)]
    yield "survivors", alive(roll_call(leader, PAIR))
    yield "in_error", [leader.register("worker2"), verdict(leader.barrier("late", "worker0")),
                       leader.ask("Heartbeat", "worker2", incarnation=1)]
    yield "reset", [leader.ask("ResetTask", "worker2"), leader.register("worker2", 2)]

    yield "restarted", [leader.register("worker2", 3), *leader.states("worker2")]
    yield "wrong_beat", [leader.ask("Heartbeat", "worker1", incarnation=9), *leader.states(*PAIR)]
    yield "recovered", [leader.ask("ResetTask", "worker1"), leader.register("worker1")]
    waiting = leader.wait_at("left", "worker0", PAIR)
    yield "sign_off", [leader.ask("ShutdownTask", "worker1"), verdict(waiting),
                       leader.ask("Heartbeat", "worker1", incarnation=1), *leader.states("worker1")]


def together(leader):
    """With barriers at the start and the end."""
    def everyone(method, **fields):
        calls = [leader.start(method, source_task=task(worker), **fields) for worker in PAIR]
        return [verdict(call) for call in calls] + leader.states(*PAIR)

    yield "register_together", everyone("RegisterTask", incarnation=1)
    yield "silent", [leader.until(worker, 4) for worker in PAIR]
    yield "silent_beat", leader.ask("Heartbeat", "worker0", incarnation=1)
    yield "return", [leader.register(worker, 2) for worker in PAIR] + leader.states(*PAIR)
    yield "shut_down_together", everyone("ShutdownTask")


def run(cluster):
    cluster.start("ps")
    workers = [wire.Worker(address) for address in cluster.spec["ps"]]
    first, second = (Leader(worker.channel) for worker in workers)
    early = first.start("TryGetKeyValue", key="early")
    results = {"off": [verdict(early), early.details()]}

    enrol(workers[0], cluster.spec, jobs={"worker": 3}, heartbeat_timeout_in_ms=600_000)
    for part in (keys, registration, devices, barriers, failures):
        results.update(part(first))
    enrol(workers[1], cluster.spec, 1, "/job:ps/task:1", {"worker": 2},
          heartbeat_timeout_in_ms=2000, allow_new_incarnation_to_reconnect=True,
          cluster_register_with_barrier=True, cluster_register_timeout_in_ms=60_000,
          shutdown_barrier_timeout_in_ms=60_000)
    return results | dict(together(second))
