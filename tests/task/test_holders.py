"""The operator can see who holds the memory, and free it."""

import re

import pytest
import tensorflow.compat.v1 as tf

from eager_wire import ANONYMOUS, FLOAT, Context, floats, op, release, send

MIB = 1 << 20
INT32, INT64 = dict(type="DT_INT32"), dict(type="DT_INT64")


def filled(op_id, count, value=1):
    dims = dict(dtype="DT_INT32", tensor_shape=dict(dim=[dict(size=1)]), int_val=[count])
    return op(op_id, "Fill", dict(tensor=dims), dict(tensor=floats(value)), T=FLOAT,
              index_type=INT32)


def make_model(context, mib):
    """A variable as TensorFlow 2 makes it, and a table with three keys."""
    keys = dict(dtype="DT_INT64", tensor_shape=dict(dim=[dict(size=3)]), int64_val=[4, 5, 6])
    context.enqueue(
        op(1, "VarHandleOp", dtype=FLOAT, shape=dict(shape={}), shared_name=dict(s=ANONYMOUS),
           debug_name=dict(s=b"dense/kernel")),
        filled(2, mib * MIB // 4), op(3, "AssignVariableOp", 1, 2, dtype=FLOAT), release(2),
        op(4, "MutableHashTableV2", key_dtype=INT64, value_dtype=FLOAT,
           shared_name=dict(s=b"table_%d" % mib)),
        op(5, "LookupTableInsertV2", 4, dict(tensor=keys), dict(tensor=floats([1, 2, 3])),
           Tin=INT64, Tout=FLOAT))


@pytest.fixture
def task(start):
    task = start('server = { memory_limit = "128M"; };')
    yield task
    task.stop()


def test_each_context_shows_its_model_and_can_be_dropped(task):
    large, small = Context(task.worker), Context(task.worker)
    make_model(large, 64)
    make_model(small, 8)
    small.enqueue(send(9, [0] * 1000))

    assert [(v["name"], v["kind"], v["shape"], v["context"])
            for v in task.ask("variables")["variables"]] == [
        ("dense/kernel", "resource", [16 * MIB], str(large.id)),
        ("dense/kernel", "resource", [2 * MIB], str(small.id)),
        ("table_64", "table", [3], str(large.id)), ("table_8", "table", [3], str(small.id))]
    assert [(c["resources"], c["bytes"] // MIB) for c in task.ask("contexts")["contexts"]] == [
        (2, 64), (2, 8)]

    memory = task.ask("memory")
    assert memory["used_bytes"] == sum(memory[f"{part}_bytes"]
                                       for part in ("resource", "handle", "old_row", "other"))
    assert memory["other_bytes"] < MIB and memory["handle_bytes"] > 4000
    assert sum(h["bytes"] for h in memory["holders"]) == (memory["resource_bytes"] +
                                                          memory["handle_bytes"])
    assert memory["holders"][0] == dict(holder=f"context {large.id}", kind="resource", count=1,
                                        bytes=64 * MIB)
    assert memory["resources"][0]["name"] == "dense/kernel"

    assert [c["id"] for c in task.ask("contexts", "--drop", str(large.id))["contexts"]] == [
        str(small.id)]
    assert task.ask("memory")["used_bytes"] < 9 * MIB
    assert [v["context"] for v in task.ask("variables")["variables"]] == [str(small.id)] * 2
    assert large.outcome("KeepAlive") == "ABORTED"


@pytest.mark.parametrize("words, code, said", [(["7"], 1, "no context 7"), (["x"], 1, "not the id"),
                                               ([], 2, "--drop ID")])
def test_dropping_needs_the_id_of_a_context(task, words, code, said):
    outcome = task.ctl("contexts", "--drop", *words)
    assert outcome.returncode == code and said in outcome.stderr


def test_a_refusal_adds_up_and_names_the_holders(task):
    context = Context(task.worker)
    make_model(context, 64)
    eager = context.refusal(filled(9, 20 * MIB))
    graph = task.register(lambda: tf.raw_ops.Fill(dims=[20 * MIB], value=1.0))
    in_body = task.worker.start("RunGraph", graph_handle=graph, step_id=1,
                                store_errors_in_response_body=True).result().status_error_message
    for message in eager, in_body:
        wanted, limit, used, kept, left = map(int, re.search(
            r"(\d+) more bytes.* is (\d+), of which (\d+).* (\d+) are kept.* (\d+) are left",
            message).groups())
        assert (wanted, limit) == (80 * MIB, 128 * MIB) and used + kept + left == limit
        assert f"resource variable dense/kernel (context {context.id}) with {64 * MIB}" in message


def test_a_read_keeps_its_value_through_updates_without_a_copy(task):
    context = Context(task.worker)
    make_model(context, 32)
    index = dict(tensor=dict(dtype="DT_INT32", int_val=[7]))
    context.enqueue(op(10, "ReadVariableOp", 1, dtype=FLOAT),
                    op(11, "ResourceScatterAdd", 1, index, dict(tensor=floats(1)), dtype=FLOAT,
                       Tindices=INT32))
    assert task.ask("stats")["memory_used_bytes"] < 33 * MIB
    context.enqueue(op(12, "Gather", 10, index, Tparams=FLOAT, Tindices=INT32),
                    op(13, "ResourceGather", 1, index, dtype=FLOAT, Tindices=INT32))
    assert [context.value(12), context.value(13)] == [[1], [2]]
