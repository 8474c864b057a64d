"""Many steps amid trouble leave nothing behind. `make soak` runs a million."""

import os

import tensorflow.compat.v1 as tf

import counting
import wire

STEPS = int(os.environ.get("SOAK_STEPS", 20_000))
ROUNDS = max(10, STEPS // 10_000)
PEER = "/job:worker/replica:0/task:0/device:CPU:0"


def has_no_calls(stats):
    return not any(method["in_flight"] for method in stats["methods"])


def is_quiet(stats):
    counts = ["steps_known", "steps_in_flight", "receives_waiting", "transfers_active",
              "transfers_waiting"]
    return has_no_calls(stats) and not any(stats[count] for count in counts)


def test_memory_is_flat_and_every_count_returns_to_zero(start):
    task = start('server = { expire_after = "1h"; };', {"ps": 1, "worker": 1})
    task.cluster.under_test = ["ps", "worker"]
    graph = counting.register(task.worker)
    starved = task.register(lambda: tf.FIFOQueue(1, [tf.float32], shared_name="q").dequeue())

    def trainers(steps):
        return counting.start_trainers(task.cluster.spec["ps"][0], task.worker, graph, 8, steps)

    def interrupt(blocked, reason, how):
        step = next(task.worker.steps)
        call = task.worker.start("RunGraph", 120, graph_handle=blocked, step_id=step)
        task.until("waits", lambda answer: reason in [w["reason"] for w in answer["waits"]])
        how(call)
        task.worker.start("CleanupGraph", step_id=step).result()
        assert wire.outcome(call) != "OK"

    def one_round():
        steady, doomed = trainers(STEPS // ROUNDS), trainers(STEPS)
        interrupt(starved, "blocked", lambda call: call.cancel())
        task.cluster.restart("worker", 0)
        peer = wire.Worker(task.cluster.spec["worker"][0])
        pulling = task.register(lambda: task.receive(tf.float32, "never", PEER, peer.incarnation))
        interrupt(pulling, "peer", lambda _: task.cluster.kill("worker", 0))
        task.worker.start("DeregisterGraph", graph_handle=pulling).result()
        task.ask("reload")
        doomed.kill()
        doomed.communicate()
        counting.finish(steady)

    def settled():
        """Lets the killed trainers' steps expire. The session stays, since we used it last."""
        task.until("stats", has_no_calls)
        task.worker.start("DeregisterGraph", graph_handle=task.worker.register("")).result()
        task.reconfigure('"1h"', '"50ms"')
        used = task.until("stats", is_quiet)["memory_used_bytes"]
        task.reconfigure('"50ms"', '"1h"')
        return used, task.resident("VmRSS")

    for _ in range(ROUNDS // 2):
        one_round()
    used, resident = settled()
    for _ in range(ROUNDS // 2):
        one_round()
    used_later, resident_later = settled()
    print(f"resident: {resident} and then {resident_later} bytes")
    assert task.ask("stats")["steps_begun"] >= STEPS
    assert used_later == used
    assert task.is_sanitized() or resident_later < resident + (8 << 20)
    task.stop()
