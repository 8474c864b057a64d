"""Gathers and scatters, on tensors and on variables."""

import numpy as np
import pytest

from harness import ALL_DTYPES, INDICES, INTEGERS, NUMBERS, QUANTIZED, REALS, STRING, values
from variable_kinds import Reference, Resource, assert_refused_whole, both_kinds, updated

TABLE = np.arange(12, dtype=np.float32).reshape(4, 3)
DTYPES = {"Update": ALL_DTYPES, "Add": NUMBERS, "Sub": NUMBERS, "Mul": NUMBERS, "Div": NUMBERS,
          "Min": REALS, "Max": REALS}
ND_VERBS = ["Update", "Add", "Sub", "Min", "Max"]


def ones(*shape):
    return np.ones(shape, np.float32)


def picks(rng, limit, shape, dtype=np.int32):
    return values(rng, dtype, shape, 0, limit)


def tuples(rng, shape, outer, depth, dtype=np.int32):
    return np.stack([picks(rng, size, outer, dtype) for size in shape[:depth]], axis=-1)


def from_variable(g, op, params, indices, **attrs):
    variable = Resource(g, params)
    return g.op(op, variable.node, indices, dtype=params.dtype, after=[variable.assigned], **attrs)


def test_gather_every_dtype(g, rng):
    for dtype in ALL_DTYPES + QUANTIZED:
        params = values(rng, dtype, (6, 19), special=True)
        indices, coordinates = picks(rng, 6, (2, 5), np.int64), tuples(rng, (6, 19), 7, 2)
        g.run(g.op("Gather", params, indices), g.op("GatherV2", params, indices, 1),
              g.op("GatherNd", params, coordinates), exact=True)
    for dtype in ALL_DTYPES:
        params = values(rng, dtype, (6, 19), special=True)
        g.run(from_variable(g, "ResourceGather", params, indices),
              from_variable(g, "ResourceGatherNd", params, coordinates), exact=True)


def test_gather_axes_and_batches(g, rng):
    params = values(rng, np.float32, (2, 3, 4, 5))
    for axis in range(-4, 4):
        for batch_dims in range(axis % 4 + 1):
            for shape in [(), (0,), (7,), (2, 3)]:
                indices = picks(rng, params.shape[axis], params.shape[:batch_dims] + shape)
                g.check("GatherV2", params, indices, axis, batch_dims=batch_dims, exact=True)
                if axis == batch_dims:
                    g.run(from_variable(g, "ResourceGather", params, indices, batch_dims=axis))
    g.check("GatherV2", params, picks(rng, 4, (2, 3, 6), np.int16), np.int64(2), batch_dims=-1)
    g.check("GatherV2", ones(2, 0), [7], 0)
    g.check("GatherV2", g.empty(np.float32, [2**40, 2, 0]), [1], 1, daemon_only=True)


def test_large_gather(g, rng):
    g.check("GatherV2", values(rng, np.float32, (999, 67)), picks(rng, 999, 9001), 0, exact=True)
    g.check("GatherV2", values(rng, np.float64, (3, 5, 70, 9)), picks(rng, 70, (3, 2001)), 2,
            batch_dims=1, exact=True)


def test_gather_refuses(g):
    for indices in [[4], [-1], np.int64([0, 2**32])]:
        g.check("GatherV2", TABLE, indices, 0, fails="INVALID_ARGUMENT")
        g.run(from_variable(g, "ResourceGather", TABLE, indices), fails="INVALID_ARGUMENT")
    for axis in [2, -3, [0]]:
        g.check("GatherV2", TABLE, [0], axis, fails=True)
    for indices, axis, batch_dims in [([[0]] * 4, 0, 1), ([[0]] * 3, 1, 1), ([0] * 4, 1, 2),
                                      ([0] * 4, 1, -2)]:
        g.check("GatherV2", TABLE, indices, axis, batch_dims=batch_dims, fails=True)
    g.check("Gather", 1.0, [0], fails=True)
    g.check("Gather", ones(0, 2), [0], fails=True)
    for batch_dims in [-1, 2, 2**32]:
        g.run(from_variable(g, "ResourceGather", TABLE, [[0]] * 4, batch_dims=batch_dims),
              fails="INVALID_ARGUMENT", daemon_only=True)


def test_gather_nd(g, rng):
    params = values(rng, np.float32, (3, 4, 5))
    for outer in [(), (0,), (6,), (2, 3)]:
        g.check("GatherNd", params, np.zeros(outer + (0,), np.int32))
        for depth, dtype in [(1, np.int16), (2, np.int32), (3, np.int64)]:
            g.check("GatherNd", params, tuples(rng, params.shape, outer, depth, dtype))
    for indices in [[[0, 3]], [[-1, 0]], [[0, 0, 0]], 0]:
        g.check("GatherNd", TABLE, indices, fails="INVALID_ARGUMENT")
    g.check("GatherNd", TABLE, [[[0], [9]]], fails=True, message="indices[0,1] = [9] does not")
    g.check("GatherNd", TABLE, [9, 0], fails=True, message="indices = [9,0] does not")
    g.check("GatherNd", ones(2, 0), [[0]], fails=True, message="params is empty")
    g.check("GatherNd", TABLE, [[1], [9], [-1], [2]], bad_indices_policy="IGNORE")
    g.check("GatherNd", TABLE, [[1]], bad_indices_policy="SOMETIMES", fails=True)


@both_kinds
@pytest.mark.parametrize("verb", DTYPES)
def test_scatter(g, rng, kind, verb):
    op = f"{kind.prefix}Scatter{verb}"
    for at, dtype in enumerate(DTYPES[verb]):
        reads = []
        for shape, outer in [((5,), (9,)), ((5, 19), (2, 4)), ((3, 2, 2), ()), ((4, 2), (0,))]:
            indices = picks(rng, shape[0], outer, INDICES[at % 2])
            for update_shape in [outer + shape[1:], ()]:
                reads += updated(g, kind, op, [values(rng, dtype, shape)], indices,
                                 values(rng, dtype, update_shape, 1, 3))
        g.run(reads)
    assert_refused_whole(g, kind, op, [TABLE], [0, 4], 7 * ones(2, 3))
    assert_refused_whole(g, kind, op, [TABLE], [0, -1], 7 * ones(2, 3))
    assert_refused_whole(g, kind, op, [TABLE], [0, 1], ones(3, 3))
    g.run(updated(g, kind, op, [np.float32(1)], [0], 1.0), fails=True, daemon_only=True)
    g.run(updated(g, kind, op, [TABLE], [0], ones(1, 2)), fails=True, daemon_only=True)


@both_kinds
@pytest.mark.parametrize("verb", ["Update", "Add", "Mul", "Min", "Max"])
def test_scatter_special_values(g, rng, kind, verb):
    start, updates = values(rng, np.float32, (2, 8, 35), special=True)
    g.run(updated(g, kind, f"{kind.prefix}Scatter{verb}", [start], np.arange(8)[::-1], updates))


@pytest.mark.parametrize("shape, count", [((50, 64), 9000), ((3, 40000), 20)])
def test_large_scatter_applies_duplicates_in_order(g, rng, shape, count):
    """Stock's threads apply them in any order, so numpy is the judge."""
    start, indices = values(rng, np.float32, shape), picks(rng, shape[0], count)
    updates = values(rng, np.float32, (count, shape[1]))
    last, total = start.copy(), start.copy()
    for index, update in zip(indices, updates):
        last[index] = update
        total[index] += update
    for verb, expected in [("Update", last), ("Add", total)]:
        reads = updated(g, Resource, f"ResourceScatter{verb}", [start], indices, updates)
        assert np.array_equal(g.run(reads, daemon_only=True)[0], expected)


def test_scatter_division_never_traps(g):
    assert_refused_whole(g, Resource, "ResourceScatterDiv", [ones(2)], [0, 1], [2.0, 0.0])
    g.run(updated(g, Reference, "ScatterDiv", [ones(2)], [0, 1], [2.0, 0.0]))
    for dtype in INTEGERS:
        g.run(updated(g, Reference, "ScatterDiv", [np.ones(2, dtype)], [0], np.zeros(1, dtype)),
              fails="INVALID_ARGUMENT", daemon_only=True)
    for dtype in INDICES:
        lowest = np.array([np.iinfo(dtype).min], dtype)
        reads = updated(g, Reference, "ScatterDiv", [lowest], [0], dtype(-1))
        assert g.run(reads, daemon_only=True)[0] == lowest


def nd_inputs(rng, dtype):
    """(start, indices, updates), with duplicates among the indices."""
    for shape, outer, depth in [((5,), (9,), 1), ((3, 4, 19), (2, 4), 2), ((3, 2), (5,), 2),
                                ((4, 2), (0,), 1)]:
        yield (values(rng, dtype, shape), tuples(rng, shape, outer, depth, INDICES[depth % 2]),
               values(rng, dtype, outer + shape[depth:]))


BAD_ND_INPUTS = [([[0], [4]], ones(2, 3)), ([[0, 0], [0, -1]], ones(2)), ([[0]], ones(1, 2)),
                 ([[0]], ones(2, 3)), ([[0, 0, 0]], ones(1)), (np.zeros((1, 0), np.int32), TABLE)]


@both_kinds
@pytest.mark.parametrize("verb", ND_VERBS)
def test_scatter_nd_on_a_variable(g, rng, kind, verb):
    op = f"{kind.prefix}ScatterNd{verb}"
    for dtype in dict.fromkeys(DTYPES[verb] + [np.bool_]):
        g.run([updated(g, kind, op, [start], *rest) for start, *rest in nd_inputs(rng, dtype)])
    g.run(updated(g, kind, op, [TABLE], [3], ones(1, 3)))
    g.run(updated(g, kind, op, [TABLE], [[3], [7], [1]], ones(3, 3), bad_indices_policy="IGNORE"))
    for indices, updates in BAD_ND_INPUTS:
        assert_refused_whole(g, kind, op, [TABLE], indices, updates)
    # Stock accepts a longer vector of indices too, but then drops every update after the first.
    [expected] = g.run(updated(g, kind, op, [TABLE], [[3], [1]], ones(2, 3)))
    [actual] = g.run(updated(g, kind, op, [TABLE], [3, 1], ones(2, 3)), daemon_only=True)
    assert np.array_equal(actual, expected)


@pytest.mark.parametrize("op, verb", [(f"TensorScatter{verb}", verb) for verb in ND_VERBS]
                         + [("ScatterNdNonAliasingAdd", "Add")])
def test_scatter_nd_on_a_tensor(g, rng, op, verb):
    for dtype in DTYPES[verb]:
        g.run([g.op(op, *inputs) for inputs in nd_inputs(rng, dtype)])
    shared = g.op("Neg", TABLE)
    g.run(shared, g.op(op, shared, [[1]], ones(1, 3)), g.op(op, g.op("Neg", TABLE), [[1, 1]], [2.]))
    for indices, updates in BAD_ND_INPUTS:
        g.check(op, TABLE, indices, updates, fails="INVALID_ARGUMENT")


def test_scatter_nd_on_zeros(g, rng):
    for dtype in ALL_DTYPES:
        g.run([g.op("ScatterNd", indices, updates, np.array(start.shape, indices.dtype))
               for start, indices, updates in nd_inputs(rng, dtype)])
    g.check("ScatterNd", [[0], [5], [0]], values(rng, STRING, 3), [2], bad_indices_policy="IGNORE")
    for indices, updates in BAD_ND_INPUTS + [([1], ones(1, 3))]:
        g.check("ScatterNd", indices, updates, [4, 3], fails="INVALID_ARGUMENT")
    for shape in [[-1], [0], 4, np.zeros(0, np.int32)]:
        g.check("ScatterNd", [[0]], ones(1), shape, fails="INVALID_ARGUMENT")
    g.check("ScatterNd", np.int64([[0]]), ones(1), np.int64([2**50]), fails="RESOURCE_EXHAUSTED",
            daemon_only=True)


def test_table_of_more_than_two_billion_elements(g):
    rows, row = 2**25 + 2, np.arange(64, dtype=np.uint8)[np.newaxis]
    last = rows - 1
    table = g.op("VarHandleOp", shape=[rows, 64], dtype=np.uint8, shared_name="table")
    start = g.op("ScatterNd", [[last]], row, [rows, 64])
    g.check("AssignVariableOp", table, start, daemon_only=True)
    g.check("ResourceScatterAdd", table, [last], row, daemon_only=True)
    g.check("ResourceScatterNdAdd", table, [[last]], row, daemon_only=True)
    for op, indices in [("ResourceGather", [last]), ("ResourceGatherNd", [[last]])]:
        [read] = g.check(op, table, indices, dtype=np.uint8, daemon_only=True)
        assert np.array_equal(read, 3 * row)
