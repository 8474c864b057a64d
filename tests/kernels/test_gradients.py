"""SymbolicGradient, of ops and of functions."""

import numpy as np
import pytest

import schema
from harness import RESOURCE, case

NameAttrList = schema.message("tensorflow.NameAttrList")
CLOSE = dict(rtol=1e-4, atol=1e-5)


def gradient(g, rng, body, *arguments, **options):
    """Runs the gradient of `body` at `arguments`. Returns the results' gradients, then theirs."""
    dtypes = [argument.dtype for argument in arguments]
    f = g.function(dtypes, body)
    call = g.op("PartitionedCall", arguments, f=f,
                Tout=[result.type for result in f.proto.signature.output_arg])
    weights = [rng.uniform(1, 2, y.shape).astype(y.dtype) for y in g.run(call, daemon_only=True)]
    return weights, g.check("SymbolicGradient", [*arguments, *weights], f=f, Tout=dtypes,
                            **CLOSE, **options)


def floats(rng, *shape):
    return rng.uniform(0.1, 0.9, shape).astype(np.float32)


def of_op(op, *constants, **attrs):
    return lambda f, *arguments: f.op(op, *arguments, *constants, **attrs).outputs


def test_unary(g, rng):
    for op in """Identity Neg Abs Sign Reciprocal Sqrt Rsqrt Tanh Sigmoid Square Exp Expm1 Log
                 Log1p Sin Cos Tan Sinh Cosh Asin Acos Atan Atanh Relu Relu6 Softmax
                 LogSoftmax Floor StopGradient ZerosLike""".split():
        shift = -0.5 if op in ("Abs", "Relu") else 0
        gradient(g, rng, of_op(op), floats(rng, 3, 4) + np.float32(shift))
    gradient(g, rng, of_op("Cast", DstT=np.float64), floats(rng, 3))


@pytest.mark.parametrize("op", """Add AddV2 Sub Mul Div RealDiv DivNoNan Pow SquaredDifference
                                  Maximum Minimum""".split())
def test_broadcasting(g, rng, op):
    for left, right in [((), ()), ((2, 1, 3), (4, 1)), ((3,), (2, 3)), ((0, 3), (1, 3))]:
        gradient(g, rng, of_op(op), floats(rng, *left), floats(rng, *right))


def test_products(g, rng):
    for left in False, True:
        for right in False, True:
            gradient(g, rng, of_op("MatMul", transpose_a=left, transpose_b=right),
                     floats(rng, 3, 3), floats(rng, 3, 3))
            gradient(g, rng, of_op("BatchMatMulV2", adj_x=left, adj_y=right),
                     floats(rng, 2, 3, 3), floats(rng, 3, 3))
    gradient(g, rng, of_op("BiasAdd"), floats(rng, 2, 3), floats(rng, 3))
    gradient(g, rng, of_op("Mul"), *(floats(rng, 2, 3) + 1j * floats(rng, 2, 3)))


def test_reductions(g, rng):
    for op in "Sum", "Mean", "Max", "Min":
        for axes in [1], [0, 2]:
            gradient(g, rng, of_op(op, axes), floats(rng, 2, 3, 4))


def test_rearranging(g, rng):
    x, other = floats(rng, 2, 4, 1), floats(rng, 2, 4, 1)
    for body in [of_op("Reshape", [8]), of_op("ExpandDims", 1), of_op("Squeeze"),
                 of_op("Transpose", [1, 2, 0]), of_op("ReverseV2", [1]),
                 of_op("BroadcastTo", [3, 2, 4, 2]), of_op("Slice", [1, 1, 0], [1, 2, 1]),
                 of_op("StridedSlice", [0, 3], [2, 0], [1, -2], shrink_axis_mask=1),
                 of_op("GatherNd", [[1, 2], [1, 2]]), of_op("Unpack", num=4, axis=1),
                 lambda f, x: f.op("Split", 1, x, num_split=2)[1],
                 lambda f, x: f.op("SplitV", x, np.int64([1, 3]), 1, num_split=2).outputs]:
        gradient(g, rng, body, x)
    for body in [lambda f, *xs: f.op("Pack", xs, axis=2), lambda f, *xs: f.op("ConcatV2", xs, 1),
                 lambda f, *xs: f.op("Concat", 0, xs),
                 lambda f, *xs: f.op("Select", [True, False], *xs)]:
        gradient(g, rng, body, x, other)
    gradient(g, rng, lambda f, x: f.op("Fill", [2, 3], x), floats(rng))


def test_rules_that_stock_lacks_match_differences(g, rng):
    """Stock has rules for Asinh and Acosh, but they multiply where they should divide."""
    x, step = rng.uniform(0.2, 1, 4) * [1, -1, 1, -1], 1e-6
    bodies = [of_op(op) for op in "Inv Elu Selu Softplus Softsign L2Loss Snapshot Asinh".split()]
    bodies += [of_op("LeakyRelu", alpha=0.3), of_op("CheckNumerics", message=""), of_op("Sum", -1),
               lambda f, x: f.op("AddN", [x, x, x]), lambda f, x: f.op("IdentityN", [x, x])[1],
               lambda f, x: f.op("Acosh", f.op("AddV2", x, 3.0)),
               lambda f, x: f.op("Split", 0, x, num_split=1),
               lambda f, x: f.op("SelectV2", [[True], [False]], x, f.op("Sin", x)),
               lambda f, x: f.op("PartitionedCall", [x], Tout=[np.float64],
                                 f=f.function([np.float64], of_op("Sin")))]
    for body in bodies:
        (weight,), (dx,) = gradient(g, rng, body, x, daemon_only=True)
        f = g.function([np.float64], body)
        base, *moved = g.run(*[g.op("PartitionedCall", [at], f=f, Tout=[np.float64])
                               for at in [x, *(x + step * np.eye(4))]], daemon_only=True)
        np.testing.assert_allclose(dx, [np.sum((y - base) * weight) / step for y in moved],
                                   rtol=1e-4)


def test_shared_and_unused_values(g, rng):
    def body(f, x, unused, count):
        square = f.op("Mul", x, x)
        return [f.op("AddV2", square, f.op("Sin", square)), x, f.op("Reshape", x, count)]
    gradient(g, rng, body, floats(rng, 3), floats(rng, 2), np.int32([3]))


def test_variable(g):
    handle = g.op("VarHandleOp", dtype=np.float32, shape=[2], shared_name="v")
    g.run(targets=[g.op("AssignVariableOp", handle, [2.0, 3.0])])
    f = g.function([RESOURCE, RESOURCE],
                   lambda f, v, unused: f.op("Square", f.op("ReadVariableOp", v, dtype=np.float32)))
    g.check("SymbolicGradient", [handle, handle, np.float32([1, 5])], f=f, Tout=[np.float32] * 2)


def test_primitive_op(g):
    def named(op):
        return dict(f=NameAttrList(name=op, attr={"T": dict(type=1)}), Tout=[np.float32])
    g.check("SymbolicGradient", [0.5, 2.0], **named("Sin"))
    g.check("SymbolicGradient", [0.5, 2.0], **named("Floor"), fails=True)
    g.check("SymbolicGradient", [0.5, 2.0], **named("Lgamma"), fails="NOT_FOUND", message="Lgamma")
    g.check("SymbolicGradient", [0.5, 2.0], **named("NoSuchThing"), fails="NOT_FOUND")


def test_refusals(g, rng):
    gradient(g, rng, of_op("Lgamma"), floats(rng, 2), fails="NOT_FOUND", message="Lgamma")
    f = g.function([np.float32], of_op("Sin"))
    for inputs, results in [([1.0], [np.float32]), ([1.0, 1.0], [np.float32] * 2),
                            ([1.0, 1], [np.float32]), ([1.0, 1.0], [np.int32])]:
        g.check("SymbolicGradient", inputs, f=f, Tout=results, fails=True, daemon_only=True)


def test_the_library_names_a_gradient(g, monkeypatch):
    inner = g.function([np.float32], of_op("Lgamma"))
    given = g.function([np.float32] * 2, of_op("Sub"))
    outer = g.function([np.float32], lambda f, x: f.op("Square", f.op("Identity", x)))
    call = next(node for node in outer.proto.node_def if node.op == "Identity")
    call.op = inner.name
    call.attr.clear()
    outer.proto.node_def[-1].input[0] = f"{call.name}:result_0:0"
    plain_graph = case.Plan._graph_for

    def graph_with_gradient(self, server):
        graph = plain_graph(self, server)
        graph.library.function.extend(f.proto for f in (inner, given))
        graph.library.gradient.add(function_name=inner.name, gradient_func=given.name)
        return graph

    monkeypatch.setattr(case.Plan, "_graph_for", graph_with_gradient)
    assert g.check("SymbolicGradient", [5.0, 2.0], f=inner.name, Tout=[np.float32]) == [3]
    g.check("SymbolicGradient", [5.0, 2.0], f=outer, Tout=[np.float32], **CLOSE)
