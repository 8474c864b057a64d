"""Differential tests of kernels: one graph goes to stock TensorFlow and to the daemon.

    tools/tf-python -m pytest tests/kernels/test_basic.py
    TENSORWORKERD=stock tools/tf-python -m pytest ...       stock against stock, to try new cases
    TENSORWORKERD=build/address-undefined/tensorworkerd ... another build; a leak fails the run

A test takes two fixtures: `g`, a graph with an isolated session on each server, and `rng`, a
numpy generator seeded by the test's name. Nodes are built without tf.Graph, so bad inputs reach the
kernels. A run costs a few milliseconds: loop over shapes and dtypes inside one test.

One op
    g.check("AddV2", a, b)                  both succeed and agree; returns the daemon's outputs
    g.check("Sum", x, [0], keep_dims=True)  keywords are attributes, or options from below
    g.check("ConcatV2", [a, b], 0)          an input that is a list of tensors is a Python list
    g.check("AddV2", a, c, fails=True)      both fail, with the same code

Inputs are nodes, outputs, numpy values, or plain Python values, which take the dtype that the op
wants (else int32, float32, string). Type and length attributes follow from the inputs. Attributes
left out are not sent, so the daemon's defaults are tested. A type is a numpy dtype, STRING or
RESOURCE; a shape is a list with None for an unknown size, or None for an unknown rank.

Graphs and state
    v = g.op("VariableV2", shape=[2], dtype=np.float32, name="v")
    assign = g.op("Assign", v, x)           a reference edge
    g.run(assign)                           each run is pruned to what it needs; state stays
    g.run(g.op("Identity", v, after=[assign]), other)       `after`: control dependencies
    values, indices = g.op("TopKV2", x, 2)  or node[1]; fetching a node fetches all its outputs
    g.run(targets=[node])                   runs it without fetching
    x = g.input(np.float32); g.run(y, feeds={x: value})
    merge.set_input(1, next_iteration)      closes a loop
    f = g.function([np.float32], lambda f, x: [f.op("Neg", x)])     for a `func` attribute
    g.empty(np.float32, [0, 2**40, 2**40])  a constant whose shape numpy refuses

Options of `check`, `run` and `finish`. These return the daemon's outputs as a flat list, or None if
the run failed or stock has no kernel for these dtypes.
    rtol=, atol=, exact=True    floats agree within TOLERANCES by default; NaN equals NaN
    compare=function            is given (stock's list, the daemon's list) and asserts on its own
    fails=True or "NOT_FOUND"   both must fail alike (with this code); otherwise both must succeed
    may_fail=True               either, as long as they agree
    message="text"              the daemon's error contains this
    daemon_only=True            for inputs that abort stock, or where we differ on purpose

A run for which stock has no kernel is passed over, so loop over ALL_DTYPES freely. A test in which
nothing at all was compared fails, so do not make such a dtype a pytest parameter.

Ops that wait
    waiting = g.start(dequeue)              returns once the step runs on both servers
    waiting.assert_blocked()
    g.run(enqueue); waiting.finish()        or waiting.cancel(), which returns when it has ended

Files
    g.scratch / "words.txt"                 a folder of this test, which both servers may use
    path = g.path("saved")                  an input that is another file on each server:
                                            path.stock, path.daemon, path.swapped()

Data: values(rng, dtype, shape), shapes(rng), broadcast_pairs(rng), SHAPES and the dtype lists in
harness/generate.py. `with g.fresh() as other:` gives another graph with sessions of its own.
"""

from .case import Case
from .compare import TOLERANCES, assert_same
from .generate import (ALL_DTYPES, COMPLEX, FLOATS, INDICES, INTEGERS, LENGTHS, NUMBERS, REALS,
                       SHAPES, SIGNED, UNSIGNED, broadcast_pairs, random_shape, shapes, values)
from .graph import PerServer, op_definitions
from .tensors import QUANTIZED, RESOURCE, STRING, VARIANT, bfloat16

__all__ = [
    "ALL_DTYPES", "COMPLEX", "FLOATS", "INDICES", "INTEGERS", "LENGTHS", "NUMBERS", "QUANTIZED",
    "REALS", "RESOURCE", "SHAPES", "SIGNED", "STRING", "TOLERANCES", "UNSIGNED", "VARIANT", "Case",
    "PerServer", "assert_same", "bfloat16", "broadcast_pairs", "op_definitions", "random_shape",
    "shapes", "values",
]
