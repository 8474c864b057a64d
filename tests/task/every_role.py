"""Gives a task state in each of its roles, and checks that it is there, with bare clients.

Run with a folder's name, it writes a snapshot of such a task there. That is how the one in
tests/daemon was made, which must never be made again once its version has been released.
"""

import ast
import copy
import sys
import tempfile

import tensorflow.compat.v1 as tf

import schema
import wire
from coordination_wire import Leader, enrol, verdict
from coordination_wire import task as name_of
from eager_wire import FLOAT, Context, handle, op, register, release, send, variable
from outages import keeping
from program_host import Client
from stateful import EVERY_KIND
from task import Task

CONTEXT, INCARNATION = 77, 5
DRAWING = """
    signature { name: "draw" output_arg { name: "y" type: DT_FLOAT } is_stateful: true }
    node_def { name: "shape" op: "Const" attr { key: "dtype" value { type: DT_INT32 } }
               attr { key: "value" value { tensor { dtype: DT_INT32 int_val: 2
                                                    tensor_shape { dim { size: 1 } } } } } }
    node_def { name: "y" op: "RandomUniform" input: "shape:output:0"
               attr { key: "T" value { type: DT_INT32 } } attr { key: "seed" value { i: 1 } }
               attr { key: "dtype" value { type: DT_FLOAT } } }
    ret { key: "y" value: "y:output:0" }"""


def ask_master(task, method, **fields):
    path = f"/tensorflow.MasterService/{method}"
    request, response, _ = schema.method(path)
    stub = task.worker.channel.unary_unary(path, request.SerializeToString, response.FromString)
    return stub(request(**fields), timeout=120)


def begin_session(task, isolated):
    """Takes all steps but the last of every kind. Returns the request for those."""
    with tf.Graph().as_default() as graph:
        tf.set_random_seed(1)
        scripts = [[[graph.as_graph_element(each).name
                     for each in tf.nest.flatten(step, expand_composites=True)]
                    for step in kind()] for kind in EVERY_KIND]
    graph_def = schema.message("tensorflow.GraphDef").FromString(
        graph.as_graph_def().SerializeToString())
    session = ask_master(task, "CreateSession", graph_def=graph_def,
                         config=dict(isolate_session_state=isolated)).session_handle
    for index in range(max(map(len, scripts)) - 1):
        names = [name for steps in scripts if index < len(steps) - 1 for name in steps[index]]
        ask_master(task, "RunStep", session_handle=session, target=names)
    last = dict(fetch=[name for steps in scripts for name in steps[-1]])
    return dict(session_handle=session, handle=ask_master(
        task, "MakeCallable", session_handle=session, options=last).handle)


def end_session(task, request):
    return list(ask_master(task, "RunCallable", **request).fetch)


def join_group(task, key):
    device = dict(name=wire.RECEIVER, incarnation=INCARNATION)
    return task.worker.start("CompleteGroup", group_key=key, group_size=1, device_type="CPU",
                             device_attributes=device).result()


def broadcast(task, is_source):
    return task.worker.outcome("CompleteInstance", group_key=1, type=1, data_type=1,
                               device=wire.RECEIVER, is_source=is_source)


def next_step_id(task):
    answer = task.worker.start("GetStepSequence", graph_key=[4]).result()
    return answer.step_sequence[0].next_step_id


def draw(op_id):
    return op(op_id, "draw", fields=dict(is_function=True))


def fill(task):
    """The coordination leader is told what only this run knows."""
    context = Context(task.worker, context_id=CONTEXT, view=3)
    pack = dict(op_id=6, handles=[dict(remote_handle=handle(2) | dict(device=task.worker.device))])
    context.enqueue(variable(1), send(2, [1, 2]), op(3, "AssignVariableOp", 1, 2, dtype=FLOAT),
                    register(DRAWING), draw(4), op(5, "MutexV2"), op(7, "MutexLock", 5),
                    dict(send_packed_handle=pack))

    enrol(task.worker, {"ps": ["unused.invalid:1"], "worker": ["unused.invalid:2"]},
          heartbeat_timeout_in_ms=600_000)
    leader = Leader(task.worker.channel)
    leader.register("worker0", INCARNATION)
    assert verdict(leader.barrier("used", "worker0", ["worker0"])) == "OK 0"
    leader.wait_at("open", "worker0", ms=600_000)

    join_group(task, 1)
    assert broadcast(task, is_source=True) == "OK"
    Client(task.address).start_put("program", b"code").result()
    leader.put("notes", repr(dict(
        incarnation=task.worker.incarnation, step_id=next_step_id(task),
        leader=beat(leader).leader_incarnation, session=begin_session(task, False))).encode())


def beat(leader):
    return leader.start("Heartbeat", source_task=name_of("worker0"),
                        incarnation=INCARNATION).result()


def check(task):
    leader = Leader(task.worker.channel)
    notes = ast.literal_eval(leader.start("GetKeyValue", key="notes").result().kv.value.decode())
    assert task.worker.incarnation == notes["incarnation"]
    assert beat(leader).leader_incarnation == notes["leader"]
    assert verdict(leader.barrier("used", "worker0", ["worker0"], counter=1)) == "OK 1"
    assert verdict(leader.barrier("open", "ps0")) == "OK 0"

    assert broadcast(task, is_source=False) == "INTERNAL" and next_step_id(task) == notes["step_id"]
    assert Client(task.address).get("program:0").code == b"code"
    assert end_session(task, notes["session"]) == end_session(task, begin_session(task, True))

    fresh = Context(task.worker, context_id=CONTEXT + 1)
    fresh.enqueue(register(DRAWING), draw(1), draw(2))
    context = copy.copy(fresh)
    context.id = CONTEXT
    context.enqueue(op(8, "AssignAddVariableOp", 1, 6, dtype=FLOAT),
                    op(9, "ReadVariableOp", 1, dtype=FLOAT), draw(10))
    assert context.call("KeepAlive").context_view_id == 3
    assert [*map(context.value, (2, 9, 4, 10))] == [[1, 2], [2, 4], fresh.value(1), fresh.value(2)]
    second_lock = context.start("Enqueue", queue=[op(11, "MutexLock", 5)])
    task.until("waits", lambda answer: answer["waits"])
    context.enqueue(release(7))
    second_lock.result()


def settings(folder):
    return keeping(folder) + "program_cache = { accept_puts = true; };"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="tw") as scratch:
        written = Task(scratch, settings(sys.argv[1]))
        fill(written)
        written.stop()
