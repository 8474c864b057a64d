"""`tensorworkerctl pause`: steps under way finish, and new ones wait without an error."""

import subprocess

import numpy as np
import tensorflow.compat.v1 as tf

import wire
from cluster import method_in
from eager_wire import FLOAT, Context, floats, op, send, variable


def start_pausing(task):
    pause = subprocess.Popen(task.command("pause", "--timeout", "1h"), stdout=subprocess.DEVNULL)
    task.until("status", lambda status: status["state"] == "pausing")
    return pause


def await_held(task, count):
    task.until("status", lambda status: status["calls_held"] == count)


def await_waiting_receive(task):
    task.until("waits", lambda answer: answer["waits"])


def fetch(task, step, name):
    return task.worker.start("RecvTensor", 120, step_id=step, rendezvous_key=task.worker.key(name))


def run(task, graph, step, seconds=120, **fields):
    return task.worker.start("RunGraph", seconds, graph_handle=graph, step_id=step, **fields)


def test_new_steps_wait_and_upkeep_goes_on(start):
    task = start()
    graph, context = task.worker.register(task.worker.sending(a=1)), Context(task.worker)
    enqueue, replies = context.stream()
    enqueue(send(1, 7))
    next(replies)

    assert task.ask("pause")["state"] == task.ask("pause")["state"] == "paused"
    calls = [fetch(task, 1, "a"), run(task, graph, 1), context.start("Enqueue", queue=[send(2, 8)])]
    enqueue(op(3, "Neg", 1, T=FLOAT))
    await_held(task, 4)
    assert context.outcome("KeepAlive") == task.worker.outcome("GetStatus") == "OK"
    assert task.worker.channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == b"\x08\x01"
    assert 'tensorworker_state{state="paused"} 1' in task.ask("metrics")["text"]
    assert not any(call.done() for call in calls) and task.ask("stats")["steps_begun"] == 0

    assert task.ask("resume")["state"] == "serving"
    assert [wire.outcome(call) for call in calls] == ["OK"] * 3
    next(replies)
    assert (context.value(2), context.value(3)) == ([8], [-7])
    task.stop()


def test_a_step_is_under_way_from_its_first_receive_to_its_last(start):
    task = start()
    graph = task.worker.register(task.worker.sending(a=1, b=2))
    first = fetch(task, 1, "a")
    await_waiting_receive(task)
    pause = start_pausing(task)
    other = run(task, graph, 2)
    await_held(task, 1)

    assert wire.outcome(run(task, graph, 1)) == wire.outcome(first) == "OK"
    assert task.ask("status")["state"] == "pausing"
    assert wire.outcome(fetch(task, 1, "b")) == "OK"
    assert pause.wait(120) == 0 and not other.done()
    task.ask("resume")
    assert wire.outcome(other) == "OK"


def test_a_copy_from_a_context_finishes_whichever_end_came_first(start):
    task = start()
    context = Context(task.worker)
    context.enqueue(send(1, 7), context.copy_out(1, "sent"))
    asked = context.fetch("asked")
    await_waiting_receive(task)
    pause = start_pausing(task)
    context.enqueue(context.copy_out(1, "asked"))
    assert wire.outcome(asked) == "OK" and task.ask("status")["state"] == "pausing"
    assert wire.outcome(context.fetch("sent")) == "OK"
    assert pause.wait(120) == 0


def test_it_gives_up_on_a_step_that_waits_for_a_held_one(start):
    task = start()

    def queue():
        return tf.FIFOQueue(1, [tf.float32], shared_name="shared")

    enqueue = task.register(lambda: queue().enqueue(1.0))
    dequeue = run(task, task.register(lambda: queue().dequeue(name="starved")), 77)
    await_waiting_receive(task)
    refused = task.ctl("pause", "--timeout", "50ms")
    assert refused.returncode == 1 and "step 77 is blocked in starved" in refused.stderr
    assert task.ask("status")["state"] == "serving"

    pause = start_pausing(task)
    held = run(task, enqueue, 78)
    await_held(task, 1)
    task.ask("resume")
    assert pause.wait(120) == 1
    assert wire.outcome(held) == wire.outcome(dequeue) == "OK"
    assert "--timeout" in task.ctl("pause", "--timeout", "soon").stderr


def test_a_held_call_whose_client_gives_up_never_runs(start):
    task = start()
    context = Context(task.worker)
    context.enqueue(send(1, 1), variable(2), op(3, "AssignVariableOp", 2, 1, dtype=FLOAT))
    task.ask("pause")
    add = context.start("Enqueue", queue=[op(4, "AssignAddVariableOp", 2, 1, dtype=FLOAT)])
    await_held(task, 1)
    add.cancel()
    await_held(task, 0)
    task.ask("resume")
    context.enqueue(op(5, "ReadVariableOp", 2, dtype=FLOAT))
    assert context.value(5) == [1]


def test_a_call_that_was_held_can_still_be_cancelled(start):
    task = start()
    task.ask("pause")
    receive = fetch(task, 1, "a")
    await_held(task, 1)
    task.ask("resume")
    await_waiting_receive(task)
    receive.cancel()
    task.until("waits", lambda answer: not answer["waits"])


def test_what_is_held_is_bounded(start):
    task = start('server = { memory_limit = "64M"; };')
    context, feed = Context(task.worker), dict(tensor=floats(np.zeros(1 << 20)))
    task.ask("pause")
    calls = [context.start("Enqueue", queue=[op(-1, "Size", feed, T=FLOAT)]) for _ in range(24)]
    await_held(task, len(calls))
    assert method_in(task.ask("stats"), "Enqueue")["received_bytes"] < 48 << 20
    task.ask("resume")
    assert {wire.outcome(call) for call in calls} == {"OK"}


def test_a_stop_refuses_what_was_held(start):
    task = start()
    graph = task.worker.register(task.worker.sending(a=1))
    task.ask("pause")
    calls = [fetch(task, 1, "a"), run(task, graph, 1)]
    await_held(task, 2)
    assert task.ask("drain")["finished_in_time"]
    assert [wire.outcome(call) for call in calls] == ["UNAVAILABLE"] * 2
    assert "the daemon is drained" in task.ctl("pause").stderr
    task.ask("resume")
    task.ask("pause")
    task.stop()
