"""Reading and writing slices."""

import numpy as np
import pytest

from harness import ALL_DTYPES, INDICES, STRING, random_shape, shapes, values

MASKS = ["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"]
s_ = np.s_


def encode(subscript, dtype=np.int32):
    """The inputs and attributes that stand for a Python subscript."""
    masks, terms = dict.fromkeys(MASKS, 0), []
    for position, term in enumerate(subscript if isinstance(subscript, tuple) else [subscript]):
        if isinstance(term, slice):
            masks["begin_mask"] |= (term.start is None) << position
            masks["end_mask"] |= (term.stop is None) << position
            terms.append((term.start or 0, term.stop or 0, 1 if term.step is None else term.step))
        else:
            mask = {...: "ellipsis_mask", None: "new_axis_mask"}.get(term, "shrink_axis_mask")
            masks[mask] |= 1 << position
            terms.append((term, term + 1, 1) if isinstance(term, int) else (0, 0, 1))
    return list(np.array(terms, dtype).reshape(-1, 3).T.copy()), masks


def random_subscript(rng, shape):
    def bound(size):
        return None if rng.random() < 0.5 else int(rng.integers(-size - 2, size + 3))

    terms = [int(rng.integers(-size, size)) if size and rng.random() < 0.25
             else slice(bound(size), bound(size), int(rng.choice([1, 1, 1, 2, 3, -1, -2])))
             for size in shape]
    if rng.random() < 0.4:
        begin, end = sorted(rng.integers(0, len(terms) + 1, 2))
        terms[begin:end] = [...]
    while rng.random() < 0.3:
        terms.insert(rng.integers(0, len(terms) + 1), None)
    return tuple(terms)


def test_slice(g, rng):
    for dtype in ALL_DTYPES:
        g.check("Slice", values(rng, dtype, (4, 5)), [1, 2], [2, -1], exact=True)
    for shape in shapes(rng, 10):
        begin = [rng.integers(0, size // 2 + 1) for size in shape]
        size = [rng.integers(-1, size - start + 1) for size, start in zip(shape, begin)]
        g.check("Slice", values(rng, np.float32, shape), np.int64(begin), np.int64(size))
    g.check("Slice", values(rng, np.float32, (40, 300)), [3, 0], [30, -1])
    for begin, size in [([-1], [1]), ([4], [0]), ([4], [-1]), ([1], [3]), ([0], [-2]), ([0], []),
                        ([0, 0], [1, 1]), (0, 1), ([1], [2**63 - 1])]:
        g.check("Slice", [1, 2, 3], np.int64(begin), np.int64(size), fails=True,
                daemon_only=size == [2**63 - 1])


def test_strided_slice_and_its_inverses(g, rng):
    for round_ in range(120):
        dtype = ALL_DTYPES[round_ % len(ALL_DTYPES)]
        x = values(rng, dtype, random_shape(rng, smallest=0 if round_ % 10 == 0 else 2))
        subscript = random_subscript(rng, x.shape)
        index_type = INDICES[round_ % 2]
        bounds, masks = encode(subscript, index_type)
        part = values(rng, dtype, np.zeros(x.shape)[subscript].shape)
        g.run(g.op("StridedSlice", x, *bounds, **masks),
              g.op("StridedSliceGrad", np.array(x.shape, index_type), *bounds, part, **masks),
              g.op("TensorStridedSliceUpdate", x, *bounds, part, **masks), exact=True)


def test_strided_slice_with_arbitrary_masks(g, rng):
    x = g.const(values(rng, np.float32, (3, 4, 5)))
    for _ in range(120):
        count = rng.integers(0, 5)
        masks = {name: int(rng.integers(0, 2**count) & rng.integers(0, 2**count)) for name in MASKS}
        begin, end = rng.integers(-4, 5, (2, count), np.int32)
        strides = rng.choice(np.int32([1, 1, 1, 2, -1, 0]), count)
        g.check("StridedSlice", x, begin, end, strides, may_fail=True, **masks)


def test_strided_slice_of_a_large_tensor(g, rng):
    x = g.const(values(rng, np.float32, (301, 517)))
    for subscript in [s_[5:290], s_[7], s_[:, 3:], s_[::-1, ::2], s_[:, 9]]:
        bounds, masks = encode(subscript)
        g.check("StridedSlice", x, *bounds, exact=True, **masks)


def test_strided_slice_with_extreme_bounds(g):
    x = np.arange(12, dtype=np.int32).reshape(4, 3)
    lowest, highest = -2**63, 2**63 - 1
    for subscript in [s_[lowest:highest], s_[highest:lowest:-1], s_[1::highest], s_[::lowest]]:
        bounds, masks = encode(subscript, np.int64)
        got, = g.check("StridedSlice", x, *bounds, daemon_only=True, **masks)
        assert got.tolist() == x.tolist()[subscript]


def test_bad_strided_slices(g):
    x = np.ones((2, 3), np.float32)
    for subscript in [s_[2], s_[-3], s_[0, 0, 0], s_[::0], s_[..., ...]]:
        bounds, masks = encode(subscript)
        g.check("StridedSlice", x, *bounds, fails=True, **masks)
    g.check("StridedSlice", x, [0], [1, 1], [1], fails=True)
    g.check("StridedSlice", x, 0, 1, 1, fails=True)
    g.check("StridedSliceGrad", [4], [0], [2], [1], [1.0], fails=True)
    g.check("StridedSliceGrad", [-4], [0], [2], [1], [1.0], fails=True)
    bounds, masks = encode((None,) * 31)
    g.check("StridedSlice", x, *bounds, fails=True, daemon_only=True, **masks)


class Variable:
    """A variable of either kind."""

    def __init__(self, g, op, initial):
        self.g, self.op = g, op
        attrs = dict(shape=list(initial.shape), dtype=initial.dtype)
        if op == "StridedSliceAssign":
            self.handle = g.op("VariableV2", **attrs)
            self.initializer = g.op("Assign", self.handle, initial)
            self.value = g.op("Identity", self.handle)
        else:
            self.handle = g.op("VarHandleOp", shared_name=f"v_{initial.dtype.name}", **attrs)
            self.initializer = g.op("AssignVariableOp", self.handle, initial)
            self.value = g.op("ReadVariableOp", self.handle, dtype=initial.dtype)

    def assign(self, subscript, value):
        bounds, masks = encode(subscript)
        return self.g.op(self.op, self.handle, *bounds, value, **masks)


ASSIGNMENTS = ["StridedSliceAssign", "ResourceStridedSliceAssign"]


@pytest.mark.parametrize("op", ASSIGNMENTS)
def test_assigning_a_slice(g, rng, op):
    for dtype in [np.float32, np.int8, np.complex128, STRING]:
        initial = values(rng, dtype, (4, 3, 5))
        variable = Variable(g, op, initial)
        g.run(targets=[variable.initializer])
        cases = [(s_[1:3], ()), (s_[:, 1], (4, 1)), (s_[0], (1, 1, 5)), (s_[2:2], (7,))]
        for _ in range(5):
            subscript = random_subscript(rng, initial.shape)
            cases.append((subscript, np.zeros(initial.shape)[subscript].shape))
        for subscript, shape in cases:
            g.run(variable.assign(subscript, values(rng, dtype, shape)))
            g.run(variable.value, exact=True)


@pytest.mark.parametrize("op", ASSIGNMENTS)
def test_a_refused_assignment_changes_nothing(g, rng, op):
    variable = Variable(g, op, values(rng, np.float32, (4, 3)))
    g.run(variable.assign(0, np.float32(1)), fails=True)
    g.run(targets=[variable.initializer])
    for subscript, shape in [(s_[4], (3,)), (s_[0], (2,)), (s_[0], (2, 3))]:
        g.run(variable.assign(subscript, np.ones(shape, np.float32)), fails=True)
    g.run(variable.value, exact=True)


@pytest.mark.parametrize("op", ASSIGNMENTS)
def test_assigning_an_overlapping_slice(g, op):
    initial = np.arange(5000, dtype=np.int32)
    variable = Variable(g, op, initial)
    g.run(targets=[variable.initializer])
    g.run(variable.assign(s_[::-1], variable.value), daemon_only=True)
    got, = g.run(variable.value, daemon_only=True)
    assert got.tolist() == initial[::-1].tolist()
