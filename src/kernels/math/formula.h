/* Makes an element-wise kernel of a formula in `x`, `y`, `z` and `parameter`:
 *
 *     EACH_INTEGER(BINARY, larger, MAX(x, y))      a loop for each dtype
 *     EACH_FLOATING(BINARY, larger, fmax(x, y))
 *     OP(larger, EACH_REAL, .cost = 2);            their table, and the rest of an elementwise_op
 *     ... {ELEMENTWISE("Larger", larger)},         a row of the family
 *
 * The functions of <tgmath.h> follow the type of their arguments. */
#pragma once

#include <tgmath.h>

#include "kernels/math/elementwise.h"
#include "tensor/numeric.h"

#define EACH_INEXACT(X, ...) EACH_FLOATING(X, __VA_ARGS__) EACH_COMPLEX(X, __VA_ARGS__)
#define EACH_SIGNED_NUMBER(X, ...) EACH_SIGNED(X, __VA_ARGS__) EACH_INEXACT(X, __VA_ARGS__)

/* Unlike conj, it leaves a real number real. */
#define CONJUGATE(x)                                                                               \
    _Generic((x), float complex : conjf(x), double complex : (conj)(x), default : (x))

#define OPERAND(tag, variable, index)                                                              \
    const tag##_value variable = tag##_load(((const tag##_stored *)s.in[index])[i * s.step[index]]);

#define LOOP(function, result_tag, preamble, formula)                                              \
    static struct status *function(const struct strip *strip)                                      \
    {                                                                                              \
        const struct strip s = *strip;                                                             \
        UNUSED const float parameter = s.parameter;                                                \
                                                                                                   \
        for (int64_t i = 0; i < s.count; i++) {                                                    \
            preamble;                                                                              \
            ((result_tag##_stored *)s.out)[i] = result_tag##_store(formula);                       \
        }                                                                                          \
        return NULL;                                                                               \
    }

#define X_OF(tag) OPERAND(tag, x, 0)
#define XY_OF(tag) X_OF(tag) OPERAND(tag, y, 1)
#define XYZ_OF(tag) XY_OF(tag) OPERAND(tag, z, 2)

/* For the EACH_* lists. The result has the operands' dtype, or for *_TO that of `result_tag`. */
#define UNARY(dtype, tag, name, formula) LOOP(name##_##tag, tag, X_OF(tag), formula)
#define BINARY(dtype, tag, name, formula) LOOP(name##_##tag, tag, XY_OF(tag), formula)
#define TERNARY(dtype, tag, name, formula) LOOP(name##_##tag, tag, XYZ_OF(tag), formula)
#define UNARY_TO(dtype, tag, result_tag, name, formula)                                            \
    LOOP(name##_##tag, result_tag, X_OF(tag), formula)
#define BINARY_TO(dtype, tag, result_tag, name, formula)                                           \
    LOOP(name##_##tag, result_tag, XY_OF(tag), formula)

/* `check` is an expression that gives a status. It sees the same values as the formula. */
#define CHECKED_BINARY(dtype, tag, name, check, formula)                                           \
    LOOP(name##_##tag, tag, XY_OF(tag) TRY(check), formula)

#define OR_DTYPE(dtype, ...) | DT_BIT(dtype)

#define OP(name, EACH, ...)                                                                        \
    enum {                                                                                         \
        name##_dtypes = 0 EACH(OR_DTYPE, )                                                         \
    };                                                                                             \
    static const struct elementwise_op name##_op = {.loops = {EACH(BY_DTYPE, name)}, __VA_ARGS__}

/* Both steps at once, for an op that has one formula. */
#define UNARY_OP(name, EACH, formula, ...) EACH(UNARY, name, formula) OP(name, EACH, __VA_ARGS__)
#define BINARY_OP(name, EACH, formula, ...) EACH(BINARY, name, formula) OP(name, EACH, __VA_ARGS__)

/* The fields of a kernel's row, for an op without the attribute T and for one with it. */
#define UNTYPED_ELEMENTWISE(op, name)                                                              \
    op, elementwise_run, elementwise_prepare, sizeof(struct loop), &name##_op
#define ELEMENTWISE(op, name) UNTYPED_ELEMENTWISE(op, name), .types = {{"T", name##_dtypes}}

/* With a `run` of its own. */
#define ELEMENTWISE_BY(run, op, name)                                                              \
    op, run, elementwise_prepare, sizeof(struct loop), &name##_op, .types = {{"T", name##_dtypes}}
