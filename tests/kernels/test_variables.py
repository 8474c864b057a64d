"""Making, reading, assigning and counting variables."""

import numpy as np
import pytest

from harness import ALL_DTYPES, INDICES, NUMBERS, STRING, values
from variable_kinds import Reference, Resource, assert_refused_whole, both_kinds, updated

ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"
ONES = np.ones(3, np.float32)


def accumulating(kind, verb):
    return f"Assign{verb}VariableOp" if kind is Resource else f"Assign{verb}"


@both_kinds
def test_assigned_value_is_read(g, rng, kind):
    for dtype in ALL_DTYPES:
        variables = [kind(g, values(rng, dtype, shape, special=True))
                     for shape in [(), (0, 2), (3, 11)]]
        g.run([each.read(after=[each.assigned]) for each in variables], exact=True)


@both_kinds
@pytest.mark.parametrize("verb", ["Add", "Sub"])
def test_accumulate(g, rng, kind, verb):
    op = accumulating(kind, verb)
    for dtype in NUMBERS:
        shapes = [(), (0,), (3, 23)] + [(600, 1001)] * (dtype == np.float32)
        g.run([updated(g, kind, op, [values(rng, dtype, shape, special=True)],
                       values(rng, dtype, shape, special=True)) for shape in shapes])
    assert_refused_whole(g, kind, op, [ONES], np.ones(4, np.float32))
    assert_refused_whole(g, kind, op, [ONES], np.float32(1))


@both_kinds
def test_variable_is_added_to_itself(g, rng, kind):
    variable = kind(g, values(rng, np.float32, 67))
    doubled = g.op(accumulating(kind, "Add"), variable.node, variable.read([variable.assigned]))
    g.run(variable.read(after=[doubled]), exact=True)


@both_kinds
def test_update_leaves_the_initial_constant_alone(g, kind):
    reads = updated(g, kind, accumulating(kind, "Add"), [ONES], ONES)
    for _ in range(3):
        assert g.run(reads)[0].tolist() == [2, 2, 2]


@pytest.mark.parametrize("op", ["Variable", "VariableV2"])
def test_reference_variable_starts_uninitialised(g, op):
    variable = g.op(op, shape=[3], dtype=np.float32)
    initialised = g.op("IsVariableInitialized", variable)
    assert not g.run(initialised)[0]
    g.check("Identity", variable, fails="FAILED_PRECONDITION")
    g.check("AssignAdd", variable, ONES, fails="FAILED_PRECONDITION")
    g.check("Assign", variable, ONES)
    assert g.run(initialised)[0]
    assert g.check("IsVariableInitialized", g.op(op, shape=[0, 2], dtype=np.float32))[0]


def test_reference_variables_are_shared_by_container_and_name(g):
    def named(**attrs):
        return g.op("VariableV2", shape=[3], dtype=np.float32, **attrs)

    g.check("Assign", named(name="weights"), ONES)
    g.check("Identity", named(shared_name="weights"))
    g.check("Identity", named(shared_name="weights", container="other"), fails=True)
    other_dtype = g.op("VariableV2", shape=[3], dtype=np.int32, shared_name="weights")
    g.check("Assign", other_dtype, [1, 2, 3], fails="INVALID_ARGUMENT", daemon_only=True)


def test_assign_validates_the_shape_if_asked(g):
    variable = Reference(g, ONES)
    g.check("Assign", variable.node, np.ones(4, np.float32), fails="INVALID_ARGUMENT")
    g.run(variable.assigned)
    g.check("Assign", variable.node, np.ones(4, np.float32), fails="INVALID_ARGUMENT")
    g.check("Assign", variable.node, np.ones((2, 5), np.float32), validate_shape=False)
    assert g.run(variable.read())[0].shape == (2, 5)

    variable = Resource(g, ONES)
    g.run(targets=[variable.assigned])
    g.check("AssignVariableOp", variable.node, [1.0], validate_shape=True, fails=True)
    g.check("AssignVariableOp", variable.node, [1], fails="INVALID_ARGUMENT")
    g.check("AssignVariableOp", variable.node, [1.0])
    assert g.run(variable.read())[0].shape == (1,)


@pytest.mark.parametrize("kind, op, seen", [
    (Reference, "Assign", 5), (Reference, "AssignAdd", 6),
    (Resource, "AssignVariableOp", 1), (Resource, "AssignAddVariableOp", 1),
])
def test_only_a_reference_shows_updates_to_earlier_readers(g, kind, op, seen):
    variable = kind(g, ONES)
    earlier = variable.read(after=[variable.assigned])
    update = g.op(op, variable.node, g.op("Neg", -5 * ONES), after=[earlier])
    assert g.run(g.op("Neg", earlier, after=[update]))[0].tolist() == [-seen] * 3


def test_reference_variables_do_not_share_elements(g):
    first, second = Reference(g, ONES), Reference(g, ONES)
    copied = g.op("Assign", second.node, first.read(after=[first.assigned]))
    changed = g.op("AssignAdd", first.node, ONES, after=[copied])
    assert g.run(second.read(after=[changed]))[0].tolist() == [1, 1, 1]


def test_strings_are_replaced(g, rng):
    variable = Reference(g, values(rng, STRING, 5))
    g.check("Assign", variable.assigned, values(rng, STRING, 5))


def test_temporary_variable(g):
    for attrs in [dict(var_name="sum", name="a"), dict(name="sum")]:
        temporary = g.op("TemporaryVariable", shape=[3], dtype=np.float32, **attrs)
        total = g.op("AssignAdd", g.op("Assign", temporary, ONES), ONES)
        destroyed = g.op("DestroyTemporaryVariable", total, var_name="sum")
        for _ in range(2):
            assert g.run(destroyed)[0].tolist() == [2, 2, 2]
    g.check("DestroyTemporaryVariable", total, var_name="another", fails="NOT_FOUND")


@both_kinds
def test_count_up_to(g, kind):
    op = kind.prefix + "CountUpTo"
    for dtype in INDICES:
        counter = kind(g, np.array(3, dtype))
        g.run(targets=[counter.assigned])
        count = g.op(op, counter.node, limit=5, T=dtype)
        assert [g.run(count)[0] for _ in range(2)] == [3, 4]
        g.run(count, fails="OUT_OF_RANGE")
        assert g.run(counter.read())[0] == 5
    assert_refused_whole(g, kind, op, [np.zeros(2, np.int32)], limit=5, T=np.int32)


def test_life_of_a_resource_variable(g):
    variable = Resource(g, np.ones((2, 3), np.float32))
    handle = variable.node
    for _ in range(2):
        assert not g.check("VarIsInitializedOp", handle)[0]
        g.run(variable.read(), fails="FAILED_PRECONDITION")
        g.check("DisableCopyOnRead", handle, fails="FAILED_PRECONDITION")
        g.check("AssignAddVariableOp", handle, ONES, fails="NOT_FOUND")
        g.check("VariableShape", handle, fails="NOT_FOUND")
        g.check("DestroyResourceOp", handle)
        g.check("DestroyResourceOp", handle, ignore_lookup_error=False, fails="NOT_FOUND")

        g.run(targets=[variable.assigned])
        assert g.check("VarIsInitializedOp", handle)[0]
        g.check("DisableCopyOnRead", handle)
        g.check("ReadVariableOp", handle, dtype=np.int32, fails="INVALID_ARGUMENT")
        for dtype in INDICES:
            g.check("VariableShape", handle, out_type=dtype)
        g.check("DestroyResourceOp", handle, ignore_lookup_error=False)


def test_anonymous_variable_is_new_each_time(g):
    handle = g.op("VarHandleOp", shape=[3], dtype=np.float32, shared_name=ANONYMOUS)
    existed = g.op("VarIsInitializedOp", handle)
    assigned = g.op("AssignVariableOp", handle, ONES, after=[existed])
    read = g.op("ReadVariableOp", handle, dtype=np.float32, after=[assigned])
    for _ in range(2):
        assert not g.run(existed, read)[0]


def test_several_variables_at_once(g):
    dtypes = [np.float32, np.int32]
    attrs = dict(N=2, containers=["", "other"], dtypes=dtypes, shapes=[[3], []])
    handles = g.op("_VarHandlesOp", shared_names=["a", "a"], **attrs)
    g.check("AssignVariableOp", handles[0], ONES)
    g.check("_ReadVariablesOp", list(handles), dtypes=dtypes, fails="FAILED_PRECONDITION")
    g.check("AssignVariableOp", handles[1], 7)
    g.check("_ReadVariablesOp", list(handles), dtypes=dtypes)
    g.check("_ReadVariablesOp", list(handles), dtypes=dtypes[:1], fails="INVALID_ARGUMENT")
    too_few = g.op("_VarHandlesOp", shared_names=["a"], **attrs)
    g.run(targets=[too_few], fails="INVALID_ARGUMENT")


def test_empty_tensor_of_handles(g):
    variable = Resource(g, ONES)
    none = g.op("GatherV2", g.op("Pack", [variable.node]), np.zeros(0, np.int32), 0)
    for op, inputs, attrs in [("ReadVariableOp", [], dict(dtype=np.float32)),
                              ("AssignVariableOp", [ONES], {}), ("DestroyResourceOp", [], {})]:
        g.check(op, none, *inputs, **attrs, fails="INVALID_ARGUMENT", daemon_only=True)
