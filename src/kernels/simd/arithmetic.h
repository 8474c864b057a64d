/* Vector loops for element-wise arithmetic and sums. Any thread may call them. */
#pragma once

#include "kernels/simd/isa.h"
#include "tensor/dtype.h"

/* The floats that the processor computes in; see tensor/numeric.h. */
#define EACH_NATIVE_FLOAT(X, ...) X(DT_FLOAT, f32, __VA_ARGS__) X(DT_DOUBLE, f64, __VA_ARGS__)

#define STRIP_OPERANDS 3

/* What an element-wise loop works on. `out` is the same as an operand or overlaps none. */
struct strip {
    void *out;
    const void *in[STRIP_OPERANDS];
    int64_t step[STRIP_OPERANDS]; /* 1, or 0 for an operand whose one element repeats */
    int64_t count;                /* at least 1; if more, an operand of a vector loop advances */
    float parameter;              /* the op's attribute, if it has one */
};

typedef struct status *strip_fn(const struct strip *strip);

/* The two ways to take elements into a reduction: all into one total, or each into its own. */
struct fold {
    void (*run)(void *total, const void *elements, int64_t count);
    void (*row)(void *totals, const void *elements, int64_t count);
};

enum vector_op {
    VECTOR_NONE,
    VECTOR_ADD,
    VECTOR_SUBTRACT,
    VECTOR_MULTIPLY,
    VECTOR_DIVIDE,
    VECTOR_MAXIMUM,
    VECTOR_MINIMUM,
    VECTOR_SQUARED_DIFFERENCE,
    VECTOR_RELU_GRADIENT,
    VECTOR_NEGATE,
    VECTOR_ABS,
    VECTOR_SQUARE,
    VECTOR_SQRT,
    VECTOR_RSQRT,
    VECTOR_RECIPROCAL,
    VECTOR_RELU,
    VECTOR_EXP, /* from here on, within a few units in the last place of the plain loop */
    VECTOR_SIGMOID,
    VECTOR_TANH,
    VECTOR_OP_COUNT
};

/* Indexed by dtype, and NULL for most. A strip loop gives the same bits as the plain loop of its
 * op, and never fails. The totals of the folds are doubles. */
struct arithmetic {
    strip_fn *strips[VECTOR_OP_COUNT][DT_COUNT];
    struct fold sum[DT_COUNT], sum_of_squares[DT_COUNT];
};

ISA_DECLARE(struct arithmetic, arithmetic);
