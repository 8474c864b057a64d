"""Tensor lists and optionals, within a task and between tasks."""

import numpy as np

from harness import ALL_DTYPES, INDICES, NUMBERS, VARIANT, values
from harness.case import Plan

FLOAT = dict(element_dtype=np.float32)


def empty(g, shape=-1, limit=-1, dtype=np.float32):
    return g.op("EmptyTensorList", shape, limit, element_dtype=dtype)


def pushed(g, *elements, **options):
    handle = empty(g, **options)
    for element in elements:
        handle = g.op("TensorListPushBack", handle, element)
    return handle


def with_holes(g, element, shape=-1):
    """Three elements, of which only the middle one is set."""
    dtype = np.asarray(element).dtype if isinstance(element, np.ndarray) else np.float32
    handle = g.op("TensorListReserve", shape, 3, element_dtype=dtype)
    return g.op("TensorListSetItem", handle, 1, element)


def stacked(g, handle, dtype=np.float32, shape=-1, **attrs):
    return g.op("TensorListStack", handle, shape, element_dtype=dtype, **attrs)


def item(g, handle, index, dtype=np.float32, shape=-1):
    return g.op("TensorListGetItem", handle, index, shape, element_dtype=dtype)


def test_push_pop_and_stack(g, rng):
    for dtype in ALL_DTYPES:
        handle = pushed(g, *[values(rng, dtype, (2, 3)) for _ in range(5)], dtype=dtype)
        shorter, last = g.op("TensorListPopBack", handle, -1, element_dtype=dtype)
        g.run(last, stacked(g, shorter, dtype, num_elements=4), stacked(g, handle, dtype),
              item(g, handle, 2, dtype), g.op("TensorListLength", shorter), exact=True)


def test_changing_a_list_leaves_its_other_holders_alone(g):
    handle = pushed(g, 1.0, 2.0)
    in_a_batch = g.op("Pack", [handle, handle])
    changed = [g.op("TensorListSetItem", handle, 0, 9.0), g.op("TensorListPushBack", handle, 3.0),
               g.op("TensorListResize", handle, 1), g.op("TensorListResize", handle, 4),
               g.op("TensorListScatterIntoExistingList", handle, [7.0, 8.0], [2, 1]),
               g.op("TensorListSetItem", handle, 3, 9.0, resize_if_index_out_of_bounds=True),
               g.op("TensorListConcatLists", handle, handle, **FLOAT)]
    longer = g.op("TensorListPushBackBatch", in_a_batch, [5.0, 6.0])
    doubled = g.op("TensorListConcatLists", longer, in_a_batch, **FLOAT)
    changed += [*g.op("Unpack", longer, num=2), *g.op("Unpack", doubled, num=2)]
    original = g.op("Identity", handle, after=changed)
    g.run([stacked(g, each) for each in changed + [original]])


def test_cut_and_joined(g, rng):
    for dtype in ALL_DTYPES:
        whole, typed = values(rng, dtype, (4, 3)), dict(element_dtype=dtype)
        rows = g.op("TensorListFromTensor", whole, [-1])
        runs = g.op("TensorListSplit", whole, [-1, 3], [1, 0, 3])
        scattered = [g.op("TensorListScatter", whole, [5, 0, 2, 1], -1),
                     g.op("TensorListScatterV2", whole, [5, 0, 2, 1], [3], 8)]
        g.run(g.op("TensorListGather", rows, [3, 3, 0], -1, **typed),
              g.op("TensorListConcat", runs, **typed),
              g.op("TensorListConcatV2", runs, -1, [], **typed),
              [stacked(g, each, dtype) for each in scattered], exact=True)


def test_what_was_never_set_is_zero(g):
    holes, unset = with_holes(g, [[1.0, 2.0]]), g.op("TensorListReserve", [-1, 2], 2, **FLOAT)
    g.run(stacked(g, holes), item(g, holes, 0),
          g.op("TensorListGather", holes, [0, 1], -1, **FLOAT),
          g.op("TensorListPopBack", holes, [3], **FLOAT)[1], stacked(g, unset, shape=[3, -1]),
          g.op("TensorListConcatV2", holes, -1, [], **FLOAT),
          g.op("TensorListConcatV2", holes, -1, [2, 1, 0], **FLOAT),
          g.op("TensorListConcatV2", unset, [4, -1], [1], **FLOAT),
          g.op("TensorListConcat", holes, **FLOAT), stacked(g, empty(g, [2])),
          g.op("TensorListConcat", empty(g), element_shape=[None, 2], **FLOAT),
          g.op("TensorListGather", holes, [], [2], **FLOAT))


def test_element_shape(g):
    for dtype in INDICES:
        for shape in (-1, [], [3, -1]):
            g.check("TensorListElementShape", empty(g, np.array(shape, dtype)), shape_type=dtype)


def test_misuse(g):
    two, ragged = pushed(g, 1.0, 2.0, shape=[]), pushed(g, [1.0], [[1.0]])
    unset, whole = g.op("TensorListReserve", -1, 2, **FLOAT), np.ones((2, 3), np.float32)
    for bad in [
            empty(g, 3), empty(g, [-2]), empty(g, limit=[1]), pushed(g, 1), pushed(g, 1.0, limit=0),
            pushed(g, 1.0, shape=[2]), g.op("TensorListReserve", -1, -1, **FLOAT),
            g.op("TensorListPopBack", empty(g), -1, **FLOAT),
            g.op("TensorListPopBack", unset, -1, **FLOAT), item(g, two, 2), item(g, two, -1),
            item(g, two, 0, np.int32), item(g, unset, 0), stacked(g, unset), stacked(g, empty(g)),
            stacked(g, ragged), stacked(g, two, num_elements=3), stacked(g, two, shape=[1]),
            g.op("TensorListSetItem", two, 2, 1.0), g.op("TensorListSetItem", two, 0, [1.0]),
            g.op("TensorListResize", two, -1), g.op("TensorListGather", two, [2], -1, **FLOAT),
            g.op("TensorListFromTensor", 1.0, -1), g.op("TensorListFromTensor", whole, [2]),
            g.op("TensorListScatter", whole, [0], -1),
            g.op("TensorListScatter", whole, [0, -1], -1),
            g.op("TensorListScatterV2", whole, [0, 2], -1, 2),
            g.op("TensorListScatterV2", whole, [0, 1], -1, -2),
            g.op("TensorListSplit", whole, -1, [1]), g.op("TensorListSplit", whole, -1, [3, -1]),
            g.op("TensorListSplit", whole, [], [2]), g.op("TensorListSplit", whole, [-1, 2], [2]),
            g.op("TensorListConcatV2", two, -1, [], **FLOAT),
            g.op("TensorListConcat", ragged, **FLOAT),
            g.op("TensorListConcatV2", unset, [-1], [1], **FLOAT),
            g.op("TensorListConcatV2", pushed(g, [1.0]), [2], [], **FLOAT),
            g.op("TensorListConcatLists", two, ragged, **FLOAT),
            g.op("TensorListPushBackBatch", g.op("Pack", [two]), [1.0, 2.0]),
            g.op("TensorListLength", g.op("OptionalNone")),
            g.op("TensorListLength", g.op("Pack", [two]))]:
        g.run(bad, fails=True)
    for bad in [g.op("TensorListScatterIntoExistingList", two, [1.0], [-1]),
                g.op("TensorListSetItem", two, -1, 1.0, resize_if_index_out_of_bounds=True),
                g.op("TensorListConcatV2", unset, [-1], [2**62, 2**62], **FLOAT),
                g.op("TensorListFromTensor", g.empty(np.float32, [2**40, 0]), -1)]:
        g.run(bad, fails="INVALID_ARGUMENT", daemon_only=True)


def unwrap(g, optional, types=(np.float32,), shapes=(None,)):
    return g.op("OptionalGetValue", optional, output_types=types, output_shapes=shapes)


def test_optional(g, rng):
    full = g.op("OptionalFromValue", [values(rng, dtype, (2, 3)) for dtype in ALL_DTYPES])
    none, one = g.op("OptionalNone"), g.op("OptionalFromValue", [1.0])
    g.run(unwrap(g, full, ALL_DTYPES, [[2, None]] * len(ALL_DTYPES)),
          g.op("OptionalHasValue", full), g.op("OptionalHasValue", none), exact=True)
    for bad in [unwrap(g, none), unwrap(g, full), unwrap(g, one, [np.int32]), unwrap(g, empty(g)),
                unwrap(g, one, shapes=[[2]]), unwrap(g, one, shapes=[None, None])]:
        g.run(bad, fails=True)


def test_sums_and_zeros(g, rng):
    for dtype in NUMBERS:
        full = g.op("TensorListFromTensor", values(rng, dtype, (3, 4)), -1)
        holes = with_holes(g, values(rng, dtype, 4))
        results = [g.op("AddN", [holes, full, full]), g.op("AddN", [holes, holes]), full]
        g.run([stacked(g, each, dtype) for each in results])
    nested = g.op("OptionalFromValue", [pushed(g, 1.0, 2.0), 3.0])
    for result in (g.op("AddN", [nested, nested]), g.op("ZerosLike", nested)):
        inner, number = unwrap(g, result, [VARIANT, np.float32], [[], []])
        g.run(stacked(g, inner), number)
    none = g.op("OptionalNone")
    g.run(stacked(g, g.op("ZerosLike", with_holes(g, [1.0]))),
          [g.op("OptionalHasValue", each) for each in (g.op("ZerosLike", none),
                                                       g.op("AddN", [none, none]))])
    for other in (pushed(g, 1.0, 2.0), pushed(g, 1, dtype=np.int32)):
        g.check("AddN", [pushed(g, 1.0), other], fails=True)
    g.check("AddN", [none, nested], fails=True)
    for other in (pushed(g, [1.0, 2.0]), none):
        g.check("AddN", [pushed(g, 1.0), other], fails="INVALID_ARGUMENT", daemon_only=True)


def test_nesting_is_bounded(g):
    optional = g.op("OptionalNone")
    for _ in range(31):
        optional = g.op("OptionalFromValue", [optional])
    g.check("OptionalHasValue", g.op("AddN", [optional, g.op("ZerosLike", optional)]))
    g.check("OptionalFromValue", [optional], fails=True, message="nest", daemon_only=True)


def test_long_loop_of_pushes(g):
    """Copying the list for each push would make this twenty billion steps."""
    types, count = [np.int32, VARIANT], 200000
    below = g.function(types, lambda f, i, _: f.op("Less", i, count))
    push = g.function(types, lambda f, i, handle: [f.op("AddV2", i, 1),
                                                   f.op("TensorListPushBack", handle, i)])
    loop = g.op("While", [0, empty(g, dtype=np.int32)], cond=below, body=push)
    result, = g.run(stacked(g, loop[1], np.int32), daemon_only=True)
    assert np.array_equal(result, np.arange(count))


def encoded_by(session, node):
    step = Plan([node], [], announces_start=False).step(session, {})
    response = session.server.call("RunGraph", **step.request)
    step.clean_up()
    assert not response.status_code, response.status_error_message
    return response.recv[0].tensor


def test_each_side_reads_what_the_other_encoded(g):
    bounded = pushed(g, ["a", "bc"], shape=[-1], limit=1, dtype=object)
    sent = g.op("OptionalFromValue", [with_holes(g, [[1.0, 2.0]]), bounded, g.op("OptionalNone")])
    received = g.input(VARIANT)
    holes, full, none = unwrap(g, received, [VARIANT] * 3, [[]] * 3)
    for session in (g.stock, g.daemon):
        feeds = {received: encoded_by(session, sent)}
        results = g.run(stacked(g, g.op("AddN", [holes, holes])), stacked(g, full, object),
                        g.op("TensorListElementShape", full, shape_type=np.int32),
                        stacked(g, g.op("TensorListResize", holes, 2)),
                        g.op("OptionalHasValue", none), feeds=feeds)
        assert results[0].tolist() == [[[0, 0]], [[2, 4]], [[0, 0]]]
        g.run(g.op("TensorListPushBack", full, ["d"]), feeds=feeds, fails=True)


def test_damaged_encodings_are_survived(g):
    received = g.input(VARIANT)
    result = stacked(g, g.op("AddN", [received, g.op("ZerosLike", received)]))
    whole = encoded_by(g.stock, with_holes(g, [[1.0, 2.0]], [1, -1]))
    g.run(result, feeds={received: whole})
    for position in range(len(whole.tensor_content)):
        for byte in (0, 3, 0xff):
            damaged = type(whole)(dtype=whole.dtype, tensor_content=(
                whole.tensor_content[:position] + bytes([byte])
                + whole.tensor_content[position + 1:]))
            g.run(result, feeds={received: damaged}, may_fail=True, daemon_only=True)
    assert whole.tensor_content
    g.run(result, feeds={received: whole})
