"""Every Apply* op. The inputs of each are made from its definition, by their names."""

import itertools
import re

import numpy as np
import pytest

from harness import COMPLEX, FLOATS, INDICES, bfloat16, op_definitions, values
from variable_kinds import Reference, Resource, assert_refused_whole, updated

OPS = sorted(op for op in op_definitions() if re.match(r"(Resource)?(Sparse)?Apply[A-Z]", op))
SETTINGS = dict(lr=0.25, alpha=0.375, l1=0.125, l2=0.0625, l2_shrinkage=0.1875, lr_power=-0.5,
                rho=0.875, momentum=0.625, epsilon=0.03125, beta=0.75, beta1=0.8125, beta2=0.9375,
                beta1_power=0.5, beta2_power=0.6875, sign_decay=0.4375, logbase=1.5)
OTHER_SETTINGS = dict(l1=0, lr_power=-0.75, epsilon=0)
OPTIONS = ["use_nesterov", "update_slots", "multiply_linear_by_lr"]
SUMS_OF_SQUARES = {"accum", "accum_update", "gradient_squared_accumulator", "v", "vhat", "ms"}

# Stock rounds a 16-bit float after every operation, and the daemon once for each update.
LOOSE = {np.float16: dict(rtol=2e-2, atol=2e-2), bfloat16: dict(rtol=0.15, atol=0.15),
         np.float32: dict(atol=1e-5)}


class Update:
    """Valid inputs for one op, by name, which a test may replace."""

    def __init__(self, rng, op, dtype=np.float32, shape=(5, 3), rows=4, index_dtype=np.int32,
                 **settings):
        self.op, self.kind = op, Resource if op.startswith("Resource") else Reference
        self.starts, self.inputs = {}, {}
        for arg in op_definitions()[op].input_arg:
            if arg.is_ref or arg.type and arg.name != "global_step":
                low, high = (2, 4) if arg.name in SUMS_OF_SQUARES else (-1, 1)
                self.starts[arg.name] = values(rng, dtype, shape, low, high)
            elif arg.name in ("grad", "delta"):
                self.gradient = arg.name
                own_shape = (rows,) + shape[1:] if "Sparse" in op else shape
                self.inputs[arg.name] = values(rng, dtype, own_shape, -1, 1)
            elif arg.name == "indices":
                self.inputs[arg.name] = rng.permutation(shape[0])[:rows].astype(index_dtype)
            elif arg.name == "global_step":
                self.inputs[arg.name] = np.int64(3)
            else:
                self.inputs[arg.name] = np.array({**SETTINGS, **settings}[arg.name], dtype)

    def arguments(self, **replaced):
        starts = [replaced.get(name, start) for name, start in self.starts.items()]
        inputs = [replaced.get(name, value) for name, value in self.inputs.items()]
        return self.kind, self.op, starts, *inputs


def shapes_for(op):
    return [(7,), (6, 19), (4, 2, 67)] + ([] if "Sparse" in op else [(), (0, 2)])


@pytest.mark.parametrize("op", OPS)
def test_every_dtype(g, rng, op):
    # The two kinds of variable share their loops, so one kind takes the rarer dtypes.
    for at, dtype in enumerate(FLOATS + COMPLEX if "Resource" in op else [np.float32, np.float64]):
        g.run([updated(g, *Update(rng, op, dtype, shape, index_dtype=INDICES[at % 2]).arguments())
               for shape in (shapes_for(op) if dtype == np.float32 else [(4, 35)])],
              **LOOSE.get(dtype, {}))


@pytest.mark.parametrize("op", [op for op in OPS if op.startswith("Resource")])
def test_options_and_special_values(g, rng, op):
    options = [name for name in OPTIONS if name in g.attribute_names(op)]
    reads = []
    for settings, flag in itertools.product([{}, OTHER_SETTINGS], [False, True]):
        update = Update(rng, op, shape=(6, 11), **settings)
        update.inputs[update.gradient][0, :2] = 0, np.nan
        reads += updated(g, *update.arguments(), **dict.fromkeys(options, flag))
    g.run(reads, atol=1e-5)


@pytest.mark.parametrize("op", [op for op in OPS if op.startswith("ResourceSparse")])
def test_sparse_duplicates_apply_in_order(g, rng, op):
    update = Update(rng, op, shape=(5, 17), rows=5)
    g.run(updated(g, *update.arguments(indices=[3, 1, 3, 3, 1])), atol=1e-5)
    g.run(updated(g, *Update(rng, op, rows=0).arguments()), exact=True)


@pytest.mark.parametrize("op, shape", [("ResourceApplyAdam", (300, 1001)),
                                       ("ResourceSparseApplyAdagrad", (5000, 64))])
def test_large(g, rng, op, shape):
    for dtype in [np.float16, np.float32]:
        g.run(updated(g, *Update(rng, op, dtype, shape, rows=4000).arguments()), **LOOSE[dtype])


@pytest.mark.parametrize("op", [op for op in OPS
                                if re.search("Adam$|ApplyMomentum|FtrlV2|ProximalAdagrad", op)])
def test_bad_input_changes_nothing(g, rng, op):
    update = Update(rng, op)
    wrong_shape = np.ones((5, 2), np.float32)
    bad = [{name: wrong_shape} for name in ("accum", "m", "grad", "lr")]
    bad += [dict(indices=indices) for indices in ([0, 1, 2, 5], [0, 1, 2, -1], [0], [[0]] * 4)]
    if re.search("SparseApplyFtrl|ProximalAdagrad", op):
        bad += [dict(lr=0.0), dict(l1=-1.0), dict(l2=-1.0), dict(l2_shrinkage=-1.0),
                dict(lr_power=1.0)]
    for replaced in bad:
        if replaced.keys() <= update.starts.keys() | update.inputs.keys():
            assert_refused_whole(g, *update.arguments(**replaced))


@pytest.mark.parametrize("op", ["ApplyFtrlV2", "ApplyAdagradDA", "ApplyProximalGradientDescent"])
def test_settings_whose_sign_is_not_checked(g, rng, op):
    g.run(updated(g, *Update(rng, op, l1=-0.25, l2=-0.125, lr_power=0.5).arguments()), atol=1e-5)


@pytest.mark.parametrize("kind, code", [(Reference, "FAILED_PRECONDITION"), (Resource, "INTERNAL")])
def test_uninitialised_slot(g, kind, code):
    ones = np.ones(3, np.float32)
    weights, slot = kind(g, ones), kind(g, ones)
    g.check(kind.prefix + "ApplyAdagrad", weights.node, slot.node, 0.1, ones,
            after=[weights.assigned], fails=code)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_same_variable_twice(g, rng, dtype):
    variable = Reference(g, values(rng, dtype, 35, 1, 2))
    g.check("ApplyMomentum", variable.node, variable.node, dtype(0.25), values(rng, dtype, 35),
            dtype(0.5), use_locking=True, after=[variable.assigned], **LOOSE[dtype])
