"""Conditionals and loops made of Switch and Merge, and the ops that call functions."""

import itertools

import numpy as np
import pytest

from harness import ALL_DTYPES, STRING, values
from harness.graph import AttrValue, Builder, NameAttrList
from harness.servers import DEVICE

CALLS = ["PartitionedCall", "StatefulPartitionedCall"]
WHILES = ["While", "StatelessWhile"]
_frames = itertools.count()


def loop(g, condition, body, starts, constants=(), parallel=10, prefix=""):
    """The Exit nodes of a loop. `condition` and `body` take the variables, then the constants."""
    frame = dict(frame_name=f"frame_{next(_frames)}", parallel_iterations=parallel)
    kinds = [prefix if position else "" for position in range(len(starts))]
    entered = [g.op(f"{kind}Enter", start, **frame) for kind, start in zip(kinds, starts)]
    fixed = [g.op("Enter", constant, is_constant=True, **frame) for constant in constants]
    merges = [g.op(f"{kind}Merge", [node, node]) for kind, node in zip(kinds, entered)]
    goes_on = g.op("LoopCond", condition(*merges, *fixed))
    switches = [g.op(f"{kind}Switch", merge, goes_on) for kind, merge in zip(kinds, merges)]
    inside = [g.op(f"{kind}Identity", switch[1]) for kind, switch in zip(kinds, switches)]
    for kind, merge, result in zip(kinds, merges, body(*inside, *fixed), strict=True):
        merge.set_input(1, g.op(f"{kind}NextIteration", result))
    return [g.op(f"{kind}Exit", switch[0]) for kind, switch in zip(kinds, switches)]


def repeat(g, count, body, start, constants=(), after=(), **options):
    """`start` after `body(value, turn, *constants)` has been applied `count` times. `after` puts
    the loop's own constants into an enclosing loop or branch."""
    def turn(i, value, _, one, *rest):
        return g.op("AddV2", i, one), body(value, i, *rest)

    return loop(g, lambda i, _, limit, *rest: g.op("Less", i, limit), turn,
                [g.const(0, after=after), start], [count, g.const(1, after=after), *constants],
                **options)[1]


def variable(g, value):
    """A reference to a variable that holds `value`."""
    node = g.op("VariableV2", shape=list(np.shape(value)), dtype=np.float32)
    g.run(g.op("Assign", node, np.float32(value)))
    return node


def call_by_name(builder, name, arguments, library=(), **attrs):
    """A node whose op is a function with one result, of the type of its first argument."""
    node = builder.op("Identity", arguments[0])
    node.proto.op = name
    node.proto.ClearField("attr")
    for key, value in attrs.items():
        node.proto.attr[key].CopyFrom(value)
    node.inputs += [builder.op("Identity", argument)[0] for argument in arguments[1:]]
    node.functions += library
    return node


def scale(g, factor):
    return g.function([np.float32], lambda f, x: f.op("Mul", x, float(factor)))


@pytest.mark.parametrize("op", ["GuaranteeConst", "_EagerConst"])
def test_value_is_passed_on(g, rng, op):
    for dtype in ALL_DTYPES:
        g.check(op, values(rng, dtype, (2, 3), special=True), exact=True)


def test_host_const(g, rng):
    for dtype in ALL_DTYPES:
        g.check("HostConst", value=values(rng, dtype, (3,)), dtype=dtype, exact=True)


def host_edge(g, value):
    edge = dict(tensor_name=f"edge_{next(_frames)}", send_device=DEVICE, recv_device=DEVICE,
                send_device_incarnation=0)
    return g.op("_HostSend", value, **edge), g.op("_HostRecv", tensor_type=value.dtype, **edge)


def test_host_transfers(g, rng):
    for dtype in (np.int32, np.float64, STRING):
        send, receive = host_edge(g, g.const(values(rng, dtype, (2, 3)))[0])
        g.run(receive, targets=[send], exact=True)


def test_a_dead_tensor_is_sent_as_dead(g):
    taken = g.input(np.bool_)
    switch = g.op("Switch", 3.0, taken)
    send, receive = host_edge(g, switch[1])
    merge = g.op("Merge", [g.op("Neg", switch[0]), receive])
    for truth in (False, True):
        assert g.run(merge, targets=[send], feeds={taken: truth})[1] == truth


def test_switch_and_merge(g, rng):
    for dtype in ALL_DTYPES:
        for truth in (False, True):
            switch = g.op("Switch", values(rng, dtype, (2, 3)), truth)
            g.run(switch[truth], g.op("Merge", list(switch)), exact=True)


def test_switch_needs_a_scalar(g):
    g.run(g.op("Switch", 1.0, [True, True])[1], fails="INVALID_ARGUMENT")


def test_a_dead_tensor_cannot_be_fetched(g):
    switch = g.op("Switch", 1.0, True)
    g.run(switch[0], fails=True)
    g.run(g.op("Merge", [switch[0], g.op("Neg", switch[0])]), fails=True)


def test_nodes_behind_a_dead_edge_do_not_run(g):
    counter, taken = variable(g, 0), g.input(np.bool_)
    pivot = g.op("Identity", g.op("Switch", 1.0, taken)[1])
    through_data = g.op("AssignAdd", counter, pivot)
    through_control = g.op("AssignAdd", counter, 10.0, after=[through_data])
    for truth, expected in [(False, 0), (True, 11), (False, 11)]:
        g.run(targets=[through_control], feeds={taken: truth})
        assert g.run(g.op("Identity", counter)) == [expected]


def test_control_trigger_is_never_dead(g):
    for truth in (False, True):
        pivot = g.op("Identity", g.op("Switch", 1.0, truth)[1])
        g.run(g.op("Identity", 2.0, after=[g.op("ControlTrigger", after=[pivot])]))


def test_merge_waits_for_its_control_inputs(g):
    counter = variable(g, 0)
    merge = g.op("Merge", list(g.op("Switch", 1.0, True)), after=[g.op("AssignAdd", counter, 5.0)])
    assert g.run(g.op("AddV2", counter, merge)) == [6]


def test_switch_n(g):
    index = g.input(np.int32)
    merge = g.op("Merge", list(g.op("_SwitchN", [1.5, 2.5], index, num_outs=3)))
    for chosen, branch in [(0, 0), (1, 1), (2, 2), (3, 2), (-1, 2), (-2**31, 2)]:
        assert g.run(merge, feeds={index: chosen})[1] == branch
    g.run(merge, feeds={index: [0, 1]}, fails="INVALID_ARGUMENT")


def test_references_pass_through_conditionals(g):
    first, second, taken = variable(g, [1, 2]), variable(g, [3, 4]), g.input(np.bool_)
    chosen = g.op("RefMerge", [g.op("RefSwitch", first, taken)[0],
                               g.op("RefSwitch", second, taken)[1]])
    update = g.op("AssignAdd", g.op("RefIdentity", chosen), [10.0, 20.0])
    for truth in (False, True, True):
        g.run(update, chosen[1], feeds={taken: truth})
        g.run(g.op("Identity", first), g.op("Identity", second))


def test_ref_select(g):
    choices, index = [variable(g, value) for value in (1, 2, 3)], g.input(np.int32)
    update = g.op("AssignAdd", g.op("RefSelect", index, choices), 10.0)
    for chosen in (2, 0, 2):
        g.run(update, feeds={index: chosen})
    for chosen in (3, -1, [0]):
        g.run(update, feeds={index: chosen}, fails="INVALID_ARGUMENT")
    assert g.run([g.op("Identity", choice) for choice in choices]) == [11, 2, 23]


@pytest.mark.parametrize("parallel", [1, 2, 32, 1000])
def test_loop(g, parallel):
    count = g.input(np.int32)
    total = repeat(g, count, lambda total, i: g.op("AddV2", total, i), 0, parallel=parallel)
    for turns in (0, 1, 2, 100):
        assert g.run(total, feeds={count: turns}) == [sum(range(turns))]


def test_loop_carries_every_dtype(g, rng):
    for dtype in ALL_DTYPES:
        g.run(repeat(g, 3, lambda x, _: g.op("ConcatV2", [x, x], g.const(0, after=[x])),
                     values(rng, dtype, (1, 2))), exact=True)


def test_loop_carries_a_reference(g):
    counter = variable(g, 1)
    result = repeat(g, 5, lambda x, _, step: g.op("AssignAdd", x, step), counter, [2.0],
                    prefix="Ref")
    assert g.run(g.op("AssignAdd", result, 100.0)) == [111]
    assert g.run(g.op("Identity", counter)) == [111]


@pytest.mark.parametrize("parallel", [1, 10])
def test_nested_loops(g, parallel):
    def nest(depth):
        def body(total, i):
            if not depth:
                return g.op("AddV2", total, i)
            return repeat(g, i, nest(depth - 1), total, parallel=parallel, after=[i])
        return body

    expected = sum(k for i in range(9) for j in range(i) for k in range(j))
    assert g.run(repeat(g, 9, nest(2), 0, parallel=parallel)) == [expected]


def test_conditional_inside_a_loop(g):
    def collatz(n, _, one, two, three):
        even, odd = g.op("Switch", n, g.op("Equal", g.op("FloorMod", n, two), one))
        return g.op("Merge", [g.op("FloorDiv", even, two),
                              g.op("AddV2", g.op("Mul", odd, three), one)])

    assert g.run(repeat(g, 111, collatz, 27, [1, 2, 3])) == [1]


def test_loops_inside_a_branch_that_is_not_taken(g):
    taken = g.input(np.bool_)
    switch = g.op("Switch", 4, taken)
    pivot = g.op("Identity", switch[1])

    def outer(total, i):
        return repeat(g, i, lambda x, j: g.op("AddV2", x, j), total, after=[i])

    merge = g.op("Merge", [switch[0], repeat(g, pivot, outer, pivot, after=[pivot])])
    for truth, expected in [(False, 4), (True, 8)]:
        assert g.run(merge, feeds={taken: truth}) == [expected, truth]


def test_an_error_ends_a_loop(g):
    g.run(repeat(g, 10, lambda _, i, table: g.op("Gather", table, i), 0, [[1, 2, 3]]),
          fails="INVALID_ARGUMENT")


def test_an_endless_loop_is_cancelled(g):
    endless, = loop(g, lambda x: g.op("Equal", x, x), lambda x: [g.op("Neg", x)], [1])
    g.start(endless).cancel()
    g.check("Neg", 1)


def test_malformed_loops_are_refused(g):
    entered = g.op("Enter", 1, frame_name="frame")
    cycle = g.op("Neg", 1)
    cycle.set_input(0, g.op("Neg", cycle))
    for node in (g.op("Exit", 1), g.op("NextIteration", 1), cycle,
                 g.op("Exit", g.op("AddV2", entered, 1))):
        g.run(node, daemon_only=True, fails="INVALID_ARGUMENT")


@pytest.mark.parametrize("op", CALLS)
def test_call(g, rng, op):
    swap = g.function(ALL_DTYPES, lambda _, *arguments: arguments[::-1])
    g.check(op, [values(rng, dtype, (2,)) for dtype in ALL_DTYPES], Tout=ALL_DTYPES[::-1], f=swap,
            exact=True)
    g.check(op, [], Tout=[np.int32], f=g.function([], lambda f: f.const(7)))
    inner = scale(g, 3)
    outer = g.function([np.float32], lambda f, x: f.op(op, [x], Tout=[np.float32], f=inner))
    assert g.check(op, [2.0], Tout=[np.float32], f=outer) == [6]


@pytest.mark.parametrize("op", CALLS)
def test_bad_calls(g, op):
    double = scale(g, 2)
    g.check(op, [1.0], Tout=[np.float32], f="absent", fails=True)
    for arguments, results in [([], [np.float32]), ([1.0, 2.0], [np.float32]), ([1], [np.float32]),
                               ([1.0], [np.int32]), ([1.0], [np.float32] * 2)]:
        g.check(op, arguments, Tout=results, f=double, daemon_only=True, fails="INVALID_ARGUMENT")
    pick = g.function([np.int32], lambda f, i: f.op("Gather", [1.0], i))
    g.check(op, [1], Tout=[np.float32], f=pick, fails="INVALID_ARGUMENT")


def test_call_runs_its_control_results(g):
    handle = g.op("VarHandleOp", dtype=np.float32, shape=[], shared_name="v")
    g.run(targets=[g.op("AssignVariableOp", handle, 1.0)])
    add = g.function([handle[0].dtype], lambda f, v: f.op("AssignAddVariableOp", v, 2.0))
    call = g.op("StatefulPartitionedCall", [handle], Tout=[], f=add)
    assert g.run(g.op("ReadVariableOp", handle, dtype=np.float32, after=[call])) == [3]


def test_loop_inside_a_function(g):
    triangle = g.function([np.int32], lambda f, n: repeat(
        f, n, lambda total, i: f.op("AddV2", total, i), 0))
    assert g.check("PartitionedCall", [10], Tout=[np.int32], f=triangle) == [45]


def test_call_by_name(g):
    subtract = g.function([np.float32] * 2, lambda f, x, y: f.op("Sub", x, y))
    assert g.run(call_by_name(g, subtract.name, [5.0, 3.0], [subtract])) == [2]
    g.run(call_by_name(g, subtract.name, [5.0], [subtract]), fails=True)


def generic_sum(g):
    """A function with the attributes T and keep, which its body takes as placeholders."""
    function = g.function([np.float32], lambda f, x: f.op("Sum", x, 0))
    signature = function.proto.signature
    signature.attr.add(name="T", type="type")
    signature.attr.add(name="keep", type="bool")
    for argument in (*signature.input_arg, *signature.output_arg):
        argument.ClearField("type")
        argument.type_attr = "T"
    body = function.proto.node_def[-1]
    body.attr["T"].placeholder, body.attr["keep_dims"].placeholder = "T", "keep"
    return function


def test_attribute_placeholders(g, rng):
    function = generic_sum(g)
    for dtype, keep in itertools.product([np.float32, np.int64], [False, True]):
        x = g.const(values(rng, dtype, (3, 2)))
        attrs = dict(T=AttrValue(type=x[0].dtype), keep=AttrValue(b=keep))
        call = g.op("PartitionedCall", [x], Tout=[dtype],
                    f=NameAttrList(name=function.name, attr=attrs))
        call.functions.append(function)
        for result in g.run(call, call_by_name(g, function.name, [x], [function], **attrs)):
            assert result.shape == ((1, 2) if keep else (2,))
    g.run(call_by_name(g, function.name, [x], [function], T=attrs["T"]), fails=True)


def countdown(g):
    """A function that sums 1 to n by calling itself through If."""
    def descend(f, n):
        below = f.op("AddV2", n, -1)
        return f.op("AddV2", n, f.op("If", below, [below], Tout=[np.int32], then_branch="descend",
                                     else_branch=same))

    same = g.function([np.int32], lambda _, n: n)
    return g.function([np.int32], descend, name="descend"), same


def test_recursion(g):
    descend, same = countdown(g)
    n = g.input(np.int32)
    total = g.op("If", n, [n], Tout=[np.int32], then_branch=descend, else_branch=same)
    for depth in (0, 1, 20):
        assert g.run(total, feeds={n: depth}) == [depth * (depth + 1) // 2]
    # The last call is that of `same`, so n takes n + 1 levels.
    assert g.run(total, feeds={n: 999}, daemon_only=True) == [499500]
    g.run(total, feeds={n: 1000}, daemon_only=True, fails="INVALID_ARGUMENT", message="1000 deep")


TRUTHS = [True, False, 0, -3, 0.0, 0.5, np.nan, np.int64(2**32), np.uint8(0), np.float64(1e-300),
          "", "false", [0], [False, False], np.zeros([2, 0], np.float32)]


def test_to_bool(g):
    for value in TRUTHS:
        g.check("ToBool", value)
    g.check("ToBool", np.complex64(1), fails="INVALID_ARGUMENT")


@pytest.mark.parametrize("op", ["If", "StatelessIf"])
def test_if(g, op):
    branches = dict(then_branch=scale(g, 2), else_branch=scale(g, -1))
    for value in TRUTHS:
        g.check(op, value, [[1.0, 2.0]], Tout=[np.float32], **branches)
    g.check(op, np.complex64(1), [1.0], Tout=[np.float32], **branches, daemon_only=True,
            fails="INVALID_ARGUMENT")


def test_only_the_chosen_branch_runs(g):
    broken = g.function([np.float32], lambda f, x: f.op("Reshape", x, [7]))
    branches = dict(Tout=[np.float32], then_branch=scale(g, 2), else_branch=broken)
    g.check("If", True, [1.0], **branches)
    g.check("If", False, [1.0], **branches, fails="INVALID_ARGUMENT")


@pytest.mark.parametrize("op", ["Case", "StatelessCase"])
def test_case(g, op):
    index = g.input(np.int32)
    case = g.op(op, index, [1.0], Tout=[np.float32], branches=[scale(g, k) for k in range(3)])
    for chosen, branch in [(0, 0), (1, 1), (2, 2), (3, 2), (-1, 2)]:
        assert g.run(case, feeds={index: chosen}) == [branch]
    g.run(case, feeds={index: [0, 1]}, fails="INVALID_ARGUMENT")


@pytest.mark.parametrize("op", WHILES)
def test_while(g, op):
    types, count = [np.int32, STRING], g.input(np.int32)
    grow = g.op(op, [count, "a"], cond=g.function(types, lambda _, n, text: n),
                body=g.function(types, lambda f, n, text: [f.op("Sub", n, 1),
                                                           f.op("Add", text, "b")]))
    for turns in (0, 1, 3000):
        assert g.run(grow, feeds={count: turns}) == [0, b"a" + b"b" * turns]


@pytest.mark.parametrize("op", WHILES)
def test_nested_while(g, op):
    def count_down(builder, n, total, step):
        body = g.function([np.int32] * 2, lambda f, n, total: [f.op("Sub", n, 1),
                                                               step(f, n, total)])
        return builder.op(op, [n, total], body=body,
                          cond=g.function([np.int32] * 2, lambda f, n, _: f.op("Greater", n, 0)))[1]

    total = count_down(g, 10, 0, lambda f, n, total: count_down(
        f, n, total, lambda f, n, total: f.op("AddV2", n, total)))
    assert g.run(total) == [220]


@pytest.mark.parametrize("op", WHILES)
def test_while_fails_with_its_parts(g, op):
    lookup = g.function([np.int32], lambda f, i: f.op("Gather", [1, 2, 3], i))
    advance = g.function([np.int32], lambda f, i: f.op("AddV2", i, 1))
    g.check(op, [0], cond=lookup, body=advance, fails="INVALID_ARGUMENT")
    g.check(op, [0], cond=advance, body=lookup, fails="INVALID_ARGUMENT")
    for body in (lambda _, i: [i, i], lambda f, i: f.const(1.0)):
        g.check(op, [0], cond=advance, body=g.function([np.int32], body), daemon_only=True,
                fails="INVALID_ARGUMENT")


def test_an_endless_while_is_cancelled(g):
    same = g.function([np.int32], lambda _, n: n)
    g.start(g.op("While", [1], cond=same, body=same)).cancel()
    g.check("Neg", 1)


def test_fake_param(g):
    def same_form(stock, ours):
        return (stock[0].dtype, stock[0].shape) == (ours[0].dtype, ours[0].shape)

    for dtype in (np.float32, np.int64, STRING):
        for shape in ([], [2, 3], [None, 3], None):
            g.check("FakeParam", dtype=dtype, shape=shape, compare=same_form)


def test_one_error_names_every_missing_op(g):
    decode = Builder().function([STRING], lambda f, x: f.op("DecodePng", x, name="picture"))
    roots = [g.op("EncodeWav", [[0.0]], 8000, name="sound"),
             g.op("PartitionedCall", [""], Tout=[np.uint8], f=decode),
             g.op("DecodeBmp", "", name="bitmap")]
    g.run(roots, daemon_only=True, fails="NOT_FOUND",
          message="EncodeWav (node 'sound'), DecodeBmp (node 'bitmap'), DecodePng (node 'picture')")
