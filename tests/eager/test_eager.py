"""EagerService from a bare client: contexts, queues, the drain and memory."""

import itertools
import signal
import time

import numpy as np
import pytest

from eager_wire import FLOAT, Context, floats, handle, op, register, release, send, variable
from task import DAEMON, Task

pytestmark = pytest.mark.skipif(not DAEMON, reason="stock TensorFlow has no admin socket")

SMALLEST_BLOCK, MOST_STRETCHES = 32, 10
NO_HANDLE = "INVALID_ARGUMENT: Unable to find the relevant tensor remote_handle"
NO_CONTEXT = "ABORTED: Unable to find a context_id matching the specified one"
FLOATS = dict(list=dict(type=["DT_FLOAT"]))
QUEUE = op(50, "FIFOQueueV2", component_types=FLOATS)
DEQUEUE = op(51, "QueueDequeueV2", 50, component_types=FLOATS)
FUNCTION = """
    signature {{ name: "f" input_arg {{ name: "x" type: DT_FLOAT }}
                 output_arg {{ name: "y" type: DT_FLOAT }} }}
    node_def {{ name: "n" op: "{}" input: "x" attr {{ key: "T" value {{ type: DT_FLOAT }} }} }}
    ret {{ key: "y" value: "n:y:0" }}"""


@pytest.fixture
def task(tmp_path):
    task = Task(tmp_path, 'server = { memory_limit = "64M"; };')
    with task.cluster:
        yield task
        task.stop()


def component(op_id, step_id, *inputs):
    fields = dict(is_function=True, is_component_function=True, func_step_id=step_id)
    return op(op_id, "f", *inputs, fields=fields)["operation"]


def block(task, context):
    """Starts a dequeue from an empty queue, and returns the call once it waits."""
    call = context.start("Enqueue", queue=[QUEUE, DEQUEUE])
    waits = task.until("waits", lambda answer: answer["waits"])["waits"]
    assert [(wait["reason"], wait["tensor"]) for wait in waits] == [("blocked", "QueueDequeueV2")]
    return call


def test_items_run_in_order(task):
    context = Context(task.worker)
    replies = context.enqueue(send(1, [1, 2], [[3]]), variable(2),
                              op(3, "AssignVariableOp", 2, 1, dtype=FLOAT),
                              op(4, "AssignAddVariableOp", 2, dict(tensor=floats([10, 20])),
                                 dtype=FLOAT),
                              op(5, "ReadVariableOp", 2, dtype=FLOAT),
                              dict(sync_remote_executor_for_stream={}))
    assert [[[dim.size for dim in shape.dim] for shape in reply.shape] for reply in replies] == [
        [], [[]], [], [], [[2]], []]
    assert [context.value(5), context.value(1), context.value(1, 1)] == [[11, 22], [1, 2], [3]]
    context.call("WaitQueueDone")

    listed, = task.ask("contexts")["contexts"]
    assert (listed["id"], listed["handles"], listed["steps"]) == (str(context.id), 4, 7)
    assert [v["shape"] for v in task.ask("variables")["variables"]] == [[2]]
    context.enqueue(release(2))
    assert task.ask("variables")["variables"] == []


def test_a_pack_stands_for_its_part_on_this_task(task):
    context = Context(task.worker)
    parts = [dict(local_handle=dict(tensor=floats(1), device="/job:ps/task:1")),
             dict(remote_handle=dict(handle(1), device=task.worker.device))]
    context.enqueue(send(1, 2), dict(send_packed_handle=dict(op_id=2, handles=parts)), release(1),
                    register(FUNCTION.format("Neg")))
    assert context.value(2) == [2]
    context.enqueue(op(3, "f", 2, fields=dict(is_function=True)))
    assert context.value(3) == [-2]
    assert context.refusal(release(2), release(2)).startswith(NO_HANDLE)


def test_bad_items_harm_nothing(task):
    context = Context(task.worker)
    context.enqueue(send(1, 7), register(FUNCTION.format("BesselI0")))
    elsewhere, whole = dict(device="/job:ps/task:1"), dict(is_function=True)
    for item, expected in [
        (op(2, "Neg", 9, T=FLOAT), NO_HANDLE),
        (release(9), NO_HANDLE),
        (op(2, "Neg", 1, T=FLOAT, fields=elsewhere), "INVALID_ARGUMENT: /job:ps/task:1 unknown"),
        (op(2, "Neg", 1, 1, T=FLOAT), "INVALID_ARGUMENT"),
        (op(2, "Neg", 1), "INVALID_ARGUMENT"),
        (op(2, "Neg", 1, T=dict(type="DT_DOUBLE")), "INVALID_ARGUMENT"),
        (op(2, "Neg", dict(tensor=dict(floats([1, 2]), tensor_content=b"x")), T=FLOAT), "INVALID"),
        (op(2, "NextIteration", 1, T=FLOAT), "INVALID_ARGUMENT"),
        (op(2, "VariableV2", dtype=FLOAT, shape=dict(shape={})), "INVALID_ARGUMENT"),
        (op(2, "Unheard"), "NOT_FOUND"),
        (op(2, "g", 1, fields=whole), "NOT_FOUND"),
        (op(2, "f", 1, fields=whole), "NOT_FOUND: tensorworkerd on"),
        (dict(operation=component(2, 5, 1)), "INTERNAL"),
        (dict(register_function={}), "INVALID_ARGUMENT"),
        (dict(remove_function=dict(function_name="g")), "INVALID_ARGUMENT"),
        ({}, "INVALID_ARGUMENT"),
    ]:
        assert context.refusal(item).startswith(expected), item
    assert context.value(1) == [7] and task.ask("stats")["handles"] == 1


def test_damaged_requests_are_answered(task):
    context, random = Context(task.worker), np.random.default_rng(0)
    items = [send(1, [1, 2]), op(2, "AddV2", 1, dict(tensor=floats(3)), T=FLOAT), release(2),
             dict(send_packed_handle=dict(op_id=3, handles=[dict(remote_handle=handle(1))])),
             register(FUNCTION.format("Neg")), op(4, "f", 1, fields=dict(is_function=True))]
    whole = context.request("Enqueue", queue=items).SerializeToString()
    stub = task.worker.channel.unary_unary("/tensorflow.eager.EagerService/Enqueue")
    codes = set()
    for _ in range(1500):
        damaged = bytearray(whole)
        damaged[random.integers(len(whole))] = random.integers(256)
        codes.add(stub.future(bytes(damaged), timeout=120).code().name)
    assert {"OK", "INVALID_ARGUMENT"} <= codes and not codes & {"UNAVAILABLE", "DEADLINE_EXCEEDED"}


def test_a_failure_ends_only_its_stream(task):
    context = Context(task.worker)
    write, replies = context.stream()
    for item in send(1, 3), op(2, "Neg", 1, T=FLOAT), release(9), send(3, 0):
        write(item)
    assert [len(next(replies).queue_response) for _ in range(2)] == [1, 1]
    assert replies.code().name == "INVALID_ARGUMENT"
    assert context.value(2) == [-3] and context.refusal(release(3)).startswith(NO_HANDLE)


def test_a_stream_waits_for_a_blocked_op_until_it_is_cancelled(task):
    context = Context(task.worker)
    write, replies = context.stream()
    for item in QUEUE, DEQUEUE, op(52, "Neg", 51, T=FLOAT), DEQUEUE:
        write(item)
    task.until("waits", lambda answer: answer["waits"])
    context.enqueue(op(53, "QueueEnqueueV2", 50, dict(tensor=floats(4)), Tcomponents=FLOATS))
    assert [len(next(replies).queue_response) for _ in range(3)] == [1, 1, 1]
    assert context.value(52) == [-4]
    task.until("waits", lambda answer: answer["waits"])
    replies.cancel()
    task.until("stats", lambda answer: answer["steps_in_flight"] == 0)


def test_functions_are_replaced_and_removed(task):
    context, call = Context(task.worker), op(2, "f", 1, fields=dict(is_function=True))
    context.enqueue(send(1, 3), register(FUNCTION.format("Neg")), call)
    assert context.value(2) == [-3]
    context.enqueue(register(FUNCTION.format("Square")), call)
    assert context.value(2) == [9]
    assert context.refusal(dict(remove_function=dict(function_name="f")), call)[:9] == "NOT_FOUND"

    context.enqueue(register(FUNCTION.format("Neg"), component=True))
    context.call("RunComponentFunction", operation=component(3, -5, 1), output_num=[4])
    assert context.value(3, 4) == [-3] and task.ask("stats")["steps_known"] == 2
    context.enqueue(dict(cleanup_function=dict(step_id=-5)))
    assert task.ask("stats")["steps_known"] == 1


def test_views_only_move_forward(task):
    context, other = Context(task.worker, view=3), Context(task.worker)
    context.enqueue(send(1, 1))
    assert [context.outcome("UpdateContext", context_view_id=view) for view in (3, 5, 4)] == [
        "INVALID_ARGUMENT", "INVALID_ARGUMENT", "OK"]
    assert context.outcome("CreateContext", context_view_id=3, server_def={}) == "INVALID_ARGUMENT"
    context.call("CloseContext", context_view_id=3)
    assert context.call("KeepAlive").context_view_id == 4 and context.value(1) == [1]

    assert Context(task.worker, view=6, context_id=context.id).refusal(release(1)).startswith(
        NO_HANDLE)
    context.call("CloseContext", context_view_id=6)
    assert context.refusal().startswith(NO_CONTEXT) and other.outcome("KeepAlive") == "OK"
    context.call("CreateContext", server_def={}, clear_existing_contexts=True)
    assert other.refusal().startswith(NO_CONTEXT)


def test_an_isolated_context_has_its_own_variables(task):
    shared = Context(task.worker), Context(task.worker)
    isolated = Context(task.worker, default_session_config=dict(isolate_session_state=True))
    for value, context in enumerate([*shared, isolated]):
        context.enqueue(send(1, value), variable(2, b"v"),
                        op(3, "AssignVariableOp", 2, 1, dtype=FLOAT))
    isolated.call("UpdateContext", context_view_id=1, server_def={}, cluster_device_attributes=[{}])
    for expected, context in (1, shared[0]), (2, isolated):
        context.enqueue(variable(4, b"v"), op(5, "ReadVariableOp", 4, dtype=FLOAT))
        assert context.value(5) == [expected]
    assert {v["session"] for v in task.ask("variables")["variables"]} == {
        None, f"eager_{isolated.id}"}


def test_closing_ends_and_frees_everything(task):
    before = task.ask("stats")["memory_used_bytes"]
    context = Context(task.worker)
    context.enqueue(send(1, np.zeros(1 << 20)), variable(2), context.copy_out(1, "unfetched"),
                    op(3, "AssignVariableOp", 2, 1, dtype=FLOAT),
                    register(FUNCTION.format("Neg"), component=True),
                    dict(operation=component(4, 77, 1)))
    waiting = [block(task, context), context.fetch("never sent")]
    task.until("stats", lambda answer: answer["receives_waiting"])
    context.call("CloseContext")
    assert [call.code().name for call in waiting] == ["ABORTED", "ABORTED"]
    after = task.until("stats", lambda answer: answer["steps_known"] == 0)
    assert after["contexts"] == after["handles"] == 0
    task.until("stats", lambda answer: answer["memory_used_bytes"] < before + 50_000)


def test_only_a_silent_context_is_collected(task):
    """The others are older, so they would have gone first."""
    blocked, pinged, lasting = (Context(task.worker, seconds) for seconds in (2, 2, 0))
    call = block(task, blocked)
    silent, started = Context(task.worker, 2), time.monotonic()
    while not task.ask("stats")["contexts_expired"]:
        pinged.call("KeepAlive")
    assert time.monotonic() - started > 1.5
    assert [context.outcome("KeepAlive") for context in (silent, pinged, blocked, lasting)] == [
        "ABORTED", "OK", "OK", "OK"]
    call.cancel()


def test_a_drain_serves_only_what_winds_work_down(task):
    context = Context(task.worker)
    context.enqueue(send(1, 5), send(2, 6), context.copy_out(1, "copy"))
    write, replies = context.stream()
    write(send(3, 7))
    next(replies)
    task.process.send_signal(signal.SIGTERM)
    task.until("status", lambda answer: answer["state"] == "draining")

    for item in op(4, "Neg", 1, T=FLOAT), send(4, 0):
        assert context.refusal(item).startswith("UNAVAILABLE")
    assert context.outcome("CreateContext", server_def={}) == "UNAVAILABLE"
    context.enqueue(release(2), dict(cleanup_function=dict(step_id=5)))
    assert context.fetch("copy").result().tensor.tensor_content == floats(5)["tensor_content"]
    assert replies.code().name == "UNAVAILABLE" and task.process.wait(120) == 0


def test_a_full_daemon_refuses_tensors_and_takes_releases(task):
    context, large = Context(task.worker), dict(tensor=dict(dtype="DT_INT32", int_val=[5 << 20]))

    def fill(op_id):
        return op(op_id, "Fill", large, dict(tensor=floats(1)), T=FLOAT)

    context.enqueue(fill(1), fill(2), fill(3))
    assert context.refusal(fill(4)).startswith("RESOURCE_EXHAUSTED")
    context.enqueue(release(1), fill(4))


def footprint(task):
    """What the daemon counts, and all that it has from malloc. The resident size cannot tell a leak
    from free memory, which piles up in the arena of each thread that gets a turn."""
    memory = task.ask("memory")
    return [memory["used_bytes"], memory["heap_bytes"]]


def assert_flat(task, work, warm_up, rounds, per_round=1):
    """A round does a thing `per_round` times. If that leaks even malloc's smallest block, the heap
    grows in every stretch of `rounds`. Each thread's cache of blocks grows too, but is soon full,
    and the last request may not have been freed yet. Returns how many rounds it ran."""
    indices, growth = itertools.count(), []
    for _ in range(warm_up):
        work(next(indices))
    while len(growth) < MOST_STRETCHES:
        before = footprint(task)
        for _ in range(rounds):
            work(next(indices))
        counted, heap = np.subtract(footprint(task), before)
        # A sanitizer has a malloc of its own, and checks for leaks itself at the exit.
        is_heap_flat = task.is_sanitized() or heap < SMALLEST_BLOCK / 2 * per_round * rounds
        if is_heap_flat and counted < 50_000:
            return next(indices)
        growth.append((int(counted), int(heap)))
    pytest.fail(f"the counted memory or the heap grew in every stretch: {growth}")


def test_memory_is_flat_over_100000_ops(task):
    context = Context(task.worker)
    context.enqueue(send(1, np.ones(8)))
    write, replies = context.stream()
    items = [item for op_id in range(2, 502)
             for item in (op(op_id, "AddV2", 1, 1, T=FLOAT), release(op_id))]
    repeated = list(context.request("Enqueue", queue=items).queue)

    def work(index):
        """Distinct attributes fill the cache of plans while warming up, then turn it over."""
        write(*repeated, *(op(0, "NoOp", _tag=dict(i=index * 100 + i)) for i in range(100)))
        assert len(next(replies).queue_response) == 1100

    rounds = assert_flat(task, work, 25, 170, per_round=100)
    assert task.ask("contexts")["contexts"][0]["steps"] == rounds * 600


def test_memory_is_flat_over_2000_contexts(task):
    function = register(FUNCTION.format("Neg"), component=True)

    def work(index):
        context = Context(task.worker, 600)
        context.enqueue(send(1, np.ones(256)), variable(2), function,
                        op(3, "AssignVariableOp", 2, 1, dtype=FLOAT),
                        dict(operation=component(4, index, 1)))
        context.call("CloseContext")

    assert_flat(task, work, 200, 2000)


def test_a_failure_without_results_is_that_of_the_next_operation(task):
    context = Context(task.worker)
    put, replies = context.stream()
    put(variable(1), send(2, [1.0, 2.0]), send(3, [1.0]),
        op(4, "AssignVariableOp", 1, 2, dtype=FLOAT))
    put(op(5, "AssignAddVariableOp", 1, 3, dtype=FLOAT))
    put(release(3))
    assert [len(next(replies).queue_response) for _ in range(3)] == [4, 1, 1]
    put(op(6, "ReadVariableOp", 1, dtype=FLOAT))
    assert replies.code().name == "INVALID_ARGUMENT" and "shape" in replies.details()
    assert context.refusal(op(7, "AssignAddVariableOp", 1, 3, dtype=FLOAT)).startswith(NO_HANDLE)
