"""Arithmetic, comparisons, functions, activations and casts."""

import itertools

import numpy as np
import pytest

from harness import (ALL_DTYPES, COMPLEX, FLOATS, INTEGERS, NUMBERS, QUANTIZED, REALS, SIGNED,
                     STRING, bfloat16, broadcast_pairs, values)
from harness.tensors import DATA_TYPE

INEXACT = FLOATS + COMPLEX
NATIVE = [np.float32, np.float64]
SPECIALS = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 2.5, -2.5, 0.5, 7.0]
# Stock computes these in 16 bits with several roundings, and we with one.
ROUNDED_OFTEN = {np.float16: dict(rtol=5e-3, atol=5e-3), bfloat16: dict(rtol=4e-2, atol=4e-2)}

CORRECTLY_ROUNDED = ["Add", "AddV2", "Sub", "Mul", "Maximum", "Minimum", "MulNoNan"]
DIVISIONS = ["Div", "RealDiv", "DivNoNan", "Xdivy", "FloorDiv", "FloorMod", "Mod", "TruncateDiv",
             "TruncateMod"]
COMPARISONS = ["Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual"]
BITWISE = ["BitwiseAnd", "BitwiseOr", "BitwiseXor", "LeftShift", "RightShift"]
OTHER_BINARY = ["SquaredDifference", "Xlogy", "Xlog1py", "Atan2", "Pow"]

ROUNDINGS = ["Neg", "Abs", "Sign", "Square", "Floor", "Ceil", "Round", "Rint", "Invert",
             "PopulationCount", "IsNan", "IsInf", "IsFinite", "Relu", "Relu6"]
FUNCTIONS = ["Sqrt", "Rsqrt", "Reciprocal", "Inv", "Exp", "Expm1", "Log", "Log1p", "Sigmoid", "Sin",
             "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Tanh", "Asinh", "Acosh",
             "Atanh"]
REAL_FUNCTIONS = ["Erf", "Erfc", "Lgamma", "Digamma", "Elu", "Selu", "Softplus", "Softsign",
                  "LeakyRelu"]
GRADIENTS = ["SqrtGrad", "RsqrtGrad", "ReciprocalGrad", "InvGrad", "TanhGrad", "SigmoidGrad",
             "ReluGrad", "Relu6Grad", "LeakyReluGrad", "EluGrad", "SeluGrad", "SoftplusGrad",
             "SoftsignGrad"]


def nonzero(array):
    return np.where(array == 0, np.ones_like(array), array)


def special_pairs(dtype):
    return np.array(list(itertools.product(SPECIALS, repeat=2)), dtype).T.copy()


@pytest.mark.parametrize("op", CORRECTLY_ROUNDED + COMPARISONS + BITWISE + DIVISIONS)
def test_binary_in_every_dtype(g, rng, op):
    for dtype in NUMBERS:
        x, y = (values(rng, dtype, shape, special=dtype in INTEGERS) for shape in [(3, 19), (19,)])
        x[0] = y
        g.check(op, x, nonzero(y) if op in DIVISIONS else y)


@pytest.mark.parametrize("op", OTHER_BINARY)
def test_binary_functions(g, rng, op):
    for dtype in INEXACT + SIGNED:
        g.check(op, values(rng, dtype, (3, 19), -3, 3), values(rng, dtype, 19, 0, 5),
                **ROUNDED_OFTEN.get(dtype, {}))


@pytest.mark.parametrize("op", CORRECTLY_ROUNDED + COMPARISONS + DIVISIONS + OTHER_BINARY)
def test_binary_on_special_values(g, op):
    for dtype in NATIVE:
        g.check(op, *special_pairs(dtype))


@pytest.mark.parametrize("op, dtype", [("Sub", np.float32), ("Sub", np.int16), ("Less", np.int64),
                                       ("Add", STRING), ("Equal", STRING), ("NotEqual", STRING),
                                       ("LogicalAnd", bool), ("LogicalOr", bool), ("Equal", bool)])
def test_broadcasting(g, rng, op, dtype):
    for left, right in broadcast_pairs(rng, 6) + [((1, 1), (1,)), ((300,), ())]:
        g.check(op, values(rng, dtype, left), values(rng, dtype, right), exact=True)
    g.check(op, values(rng, dtype, (2, 3)), values(rng, dtype, (2,)), fails=True)


def test_operands_large_enough_for_threads(g, rng):
    for left, right in [((700, 601), ()), ((700, 601), (601,)), ((7, 1, 601), (100, 1))]:
        g.check("Sub", values(rng, np.float32, left), values(rng, np.float32, right), exact=True)
    divisors = np.ones(400_000, np.int32)
    divisors[-1] = 0
    g.check("FloorDiv", divisors, divisors, fails=True, message="division by zero")


def test_chain_in_place_spares_shared_values(g, rng):
    for dtype in [np.float32, np.int16, STRING]:
        x, y = (g.const(values(rng, dtype, 40)) for _ in range(2))
        shared = g.op("Add", g.op("Add", x, y), y)
        last = g.op("Add", x, g.op("Add", g.op("Add", shared, shared), shared))
        for _ in range(2):
            g.run(last, shared, exact=True)


def test_broadcast_with_too_many_elements(g):
    g.check("Mul", g.empty(np.float32, [0, 2**40, 1]), g.empty(np.float32, [0, 1, 2**40]),
            fails="INVALID_ARGUMENT", daemon_only=True)
    g.check("Mul", g.empty(np.float32, [0, 2**25, 1]), g.empty(np.float32, [0, 1, 2**25]))


@pytest.mark.parametrize("op", ["Div", "FloorDiv", "FloorMod", "Mod", "TruncateDiv", "TruncateMod"])
def test_integer_division_never_traps(g, op):
    for dtype in SIGNED:
        g.check(op, np.array([np.iinfo(dtype).min, 7, -7], dtype), dtype(-1))
    for dtype in [np.int32, np.int64, np.uint8]:
        # For the Truncate* ops, stock takes this error for an internal one.
        g.check(op, np.array([1, 2], dtype), np.array([1, 0], dtype), fails="INVALID_ARGUMENT",
                daemon_only=op.startswith("Truncate"))


def test_integer_powers(g):
    g.check("Pow", np.int64([0, 3, -2, 7]), np.int64([0, 41, 63, 2**40]))
    g.check("Pow", [2, 2], [1, -1], fails=True)


@pytest.mark.parametrize("op", ["Equal", "NotEqual"])
def test_equality_options(g, rng, op):
    g.check(op, [1, 2, 3], [1, 2], incompatible_shape_error=False)
    g.check(op, [1, 2, 3], [2], incompatible_shape_error=False)
    for dtype in QUANTIZED:
        g.check(op, values(rng, dtype, 20, 0, 3), values(rng, dtype, 20, 0, 3))


def test_approximate_equal(g, rng):
    for dtype in NATIVE:
        g.check("ApproximateEqual", *special_pairs(dtype), tolerance=1.5)
        g.check("ApproximateEqual", dtype([1, 1]), dtype([1 + 5e-6, 1 + 5e-5]))
    g.check("ApproximateEqual", [1.0, 2.0], [1.0], fails=True)


def test_logical_not(g, rng):
    g.check("LogicalNot", values(rng, bool, (3, 11)))


def test_select(g, rng):
    for op, dtype in itertools.product(["Select", "SelectV2"], ALL_DTYPES):
        g.check(op, *(values(rng, kind, (3, 9)) for kind in [bool, dtype, dtype]), exact=True)
    for condition, shape in [((), (2, 3)), ((), ()), ((4,), (4, 2, 3)), ((4,), (4,)),
                             ((2,), (2, 0))]:
        g.check("Select", values(rng, bool, condition), *values(rng, np.int32, (2, *shape)))
    for shapes in [((3,), (2, 3), (2, 3)), ((2,), (2,), (1,)), ((2, 1), (2, 3), (2, 3)),
                   ((1,), (), ())]:
        g.check("Select", *map(np.ones, shapes, [bool, np.int32, np.int32]), fails=True)


def test_select_v2_broadcasts(g, rng):
    for pair in broadcast_pairs(rng):
        for shapes in [(*pair, ()), ((), *pair)]:
            g.check("SelectV2", *(values(rng, dtype, shape)
                                  for dtype, shape in zip([bool, STRING, STRING], shapes)))
    g.check("SelectV2", [True, False], [1, 2], [1, 2, 3], fails=True)


def test_clip_by_value(g, rng):
    for dtype in REALS:
        g.check("ClipByValue", values(rng, dtype, (3, 9)), dtype(1), dtype(3))
    for low, high in itertools.product([(), (5, 7)], repeat=2):
        g.check("ClipByValue", *(values(rng, np.float32, shape) for shape in [(5, 7), low, high]))
    for dtype in COMPLEX:
        g.check("ClipByValue", values(rng, dtype, (3, 9)), dtype(-1 + 0.5j), dtype(1 + 2j))
        g.check("ClipByValue", *(values(rng, dtype, (3, 9)) for _ in range(3)))
    g.check("ClipByValue", np.float32(SPECIALS), -1.0, 2.0)
    g.check("ClipByValue", np.ones((2, 2), np.float32), [0.0, 1.0], 2.0, fails=True)


def test_add_n(g, rng):
    for dtype in NUMBERS:
        g.check("AddN", list(values(rng, dtype, (3, 5, 7))), **ROUNDED_OFTEN.get(dtype, {}))
    for count, shape in [(1, (3,)), (2, ()), (2, (0,)), (11, (33,)), (4, (70_001,))]:
        terms = [g.op("Neg", term) for term in values(rng, np.float64, (count, *shape))]
        g.check("AddN", terms + terms[:1] * (count > 2))
    g.check("AddN", [np.ones(2), np.ones(1)], fails=True)


def test_accumulate_n(g, rng):
    """Stock has no kernel for it: its master rewrites the op."""
    terms = values(rng, np.int32, (3, 9))
    total, = g.check("AccumulateNV2", list(terms), shape=[9], daemon_only=True)
    np.testing.assert_array_equal(total, terms.sum(0))


def test_bias(g, rng):
    for dtype in NUMBERS:
        x = values(rng, dtype, (3, 9))
        g.check("BiasAdd", x, x[0])
        g.check("BiasAddGrad", x)
    for shape in [(4, 3), (2, 3, 5), (2, 3, 4, 5), (0, 3), (2, 0, 3)]:
        x = values(rng, np.float64, shape)
        g.check("BiasAddV1", x, values(rng, np.float64, shape[-1]))
        for layout, axis in [("NHWC", -1), ("NCHW", 1)]:
            g.check("BiasAdd", x, values(rng, np.float64, shape[axis]), data_format=layout)
            g.check("BiasAddGrad", x, data_format=layout)
    for x, bias in [((3,), (3,)), ((2, 3), (2,)), ((2, 3), (1,)), ((2, 3), (1, 3))]:
        g.check("BiasAdd", np.ones(x), np.ones(bias), fails=True)
    g.check("BiasAddGrad", np.ones(3), fails=True)


@pytest.mark.parametrize("op", ROUNDINGS)
def test_unary_in_every_dtype(g, rng, op):
    for dtype in FLOATS if op == "Round" else NUMBERS:
        g.check(op, values(rng, dtype, 67, -9, 9, special=dtype in REALS))
    g.check(op, np.float32(SPECIALS + [1.5, -0.5]))
    g.check(op, np.ones((3, 0), np.float32))


def test_integers_round_to_themselves(g):
    """Stock's kernel gives zeros, so tf.round never calls it."""
    rounded, = g.check("Round", [-3, 7], daemon_only=True)
    assert list(rounded) == [-3, 7]


@pytest.mark.parametrize("op", FUNCTIONS + REAL_FUNCTIONS)
def test_function(g, rng, op):
    for dtype in INEXACT if op in FUNCTIONS else FLOATS:
        g.check(op, values(rng, dtype, 67, 0 if op == "Digamma" else -4),
                **ROUNDED_OFTEN.get(dtype, {}))
    for dtype in NATIVE:
        g.check(op, dtype(SPECIALS + [1e-6, 30, -30]))


@pytest.mark.parametrize("op", GRADIENTS)
def test_gradient(g, rng, op):
    for dtype in INEXACT + [np.int32] * op.startswith("Relu"):
        g.check(op, *values(rng, dtype, (2, 67), -8, 8), **ROUNDED_OFTEN.get(dtype, {}))
    g.check(op, *special_pairs(np.float32))
    g.check(op, np.ones(3), np.ones(2), fails=True)


def test_leaky_relu_slope(g, rng):
    for alpha in [0.0, -0.5, 3.0]:
        g.check("LeakyRelu", values(rng, np.float32, 33), alpha=alpha)
        g.check("LeakyReluGrad", *values(rng, np.float32, (2, 33)), alpha=alpha)


def test_complex_parts(g, rng):
    for whole, part in zip(COMPLEX, NATIVE):
        for op in ["Real", "Imag", "ComplexAbs", "Angle"]:
            g.check(op, values(rng, whole, 19), Tout=part)
        g.check("Conj", values(rng, whole, 19, special=True), exact=True)
        g.check("Complex", values(rng, part, (3, 1)), part(SPECIALS), Tout=whole, exact=True)
    g.check("Real", np.complex128([1]), Tout=np.float32, fails="NOT_FOUND")


@pytest.mark.parametrize("op, words", [("CheckNumerics", "Inf and NaN"),
                                       ("CheckNumericsV2", "-Inf and NaN")])
def test_check_numerics(g, rng, op, words):
    for dtype in FLOATS:
        g.run(g.op(op, values(rng, dtype, 9), message="loss"), exact=True)
        g.run(g.op(op, np.array([1, np.nan, -np.inf], dtype), message="100%s"), fails=True,
              message=f"100%s : Tensor had {words} values")


@pytest.mark.parametrize("source", NUMBERS + [np.bool_])
def test_cast(g, rng, source):
    def cast(array, targets, **attributes):
        x = g.const(array)
        g.run([g.op("Cast", x, DstT=target, **attributes) for target in targets], exact=True)

    # A float beyond an integer's range has no defined result.
    cast(values(rng, source, 37, 0, 120), NUMBERS + [np.bool_])
    cast(values(rng, source, 37), SIGNED)
    extremes = values(rng, source, 37, special=True)
    cast(extremes, INEXACT + [np.bool_] + INTEGERS * (source in INTEGERS))
    cast(extremes, FLOATS + ([np.complex128] if source == np.float64 else COMPLEX),
         Truncate=True)


def test_truncating_a_double_to_complex64(g):
    """Stock clears the whole fraction."""
    cast, = g.check("Cast", np.float64(2 - 2**-30), DstT=np.complex64, Truncate=True,
                    daemon_only=True)
    assert cast == 2 - 2**-23


def test_cast_out_of_range_gives_the_lowest_integer(g):
    for dtype, target in itertools.product(NATIVE, [np.int32, np.int64]):
        cast, = g.check("Cast", dtype([np.nan, np.inf, -np.inf, 1e30, -1e30]), DstT=target,
                        daemon_only=True)
        assert set(cast) == {np.iinfo(target).min}


def type_named(name):
    return DATA_TYPE.values_by_name[name].number


@pytest.mark.parametrize("name", ["DT_FLOAT8_E5M2", "DT_FLOAT8_E4M3FN"])
def test_cast_of_8_bit_floats(g, rng, name):
    narrow = type_named(name)
    every = g.op("Bitcast", np.arange(256, dtype=np.uint8), type=narrow)
    g.run([g.op("Cast", every, DstT=target) for target in INEXACT + [np.bool_]], exact=True)

    def narrowed(x, **attributes):
        g.run(g.op("Cast", g.op("Cast", x, DstT=narrow, **attributes), DstT=np.float32), exact=True)

    every_half = np.arange(2**16, dtype=np.uint16).view(np.float16)
    every_half = every_half[~np.isnan(every_half)]
    for dtype in FLOATS:
        narrowed(every_half.astype(dtype))
        narrowed(values(rng, dtype, 99, special=True))
        narrowed(values(rng, dtype, 99), Truncate=True)
    for other in ["DT_FLOAT8_E5M2", "DT_FLOAT8_E4M3FN"]:
        narrowed(g.op("Cast", every, DstT=type_named(other)))


@pytest.mark.parametrize("name", ["DT_INT4", "DT_UINT4"])
def test_cast_of_4_bit_integers(g, name):
    for dtype in INTEGERS:
        narrow = g.op("Cast", np.arange(-20, 20).astype(dtype), DstT=type_named(name))
        other = g.op("Cast", narrow, DstT=type_named("DT_INT4"))
        g.run([g.op("Cast", x, DstT=target) for x in (narrow, other) for target in INTEGERS])


def test_cast_of_other_kinds(g, rng):
    for dtype in QUANTIZED:
        g.check("Cast", values(rng, dtype, 9), DstT=np.float32)
    g.check("Cast", values(rng, STRING, 3), DstT=STRING)
    g.check("Cast", values(rng, STRING, 3), DstT=np.float32, fails="UNIMPLEMENTED")
