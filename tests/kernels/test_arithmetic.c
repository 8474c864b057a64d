/* The vector loops of each instruction set against the plain loops of their ops. */
#include <float.h>
#include <math.h>

#include "kernels/math/elementwise.h"
#include "kernels/registry.h"
#include "support/test.h"
#include "tensor/numeric.h"

/* More than two of the widest vectors of floats, and a tail. */
#define LONGEST 70
#define BYTES ((LONGEST + 2) * sizeof(double))

static const struct {
    const char *op;
    int operands;
} ops[VECTOR_OP_COUNT] = {
    [VECTOR_ADD] = {"AddV2", 2},
    [VECTOR_SUBTRACT] = {"Sub", 2},
    [VECTOR_MULTIPLY] = {"Mul", 2},
    [VECTOR_DIVIDE] = {"RealDiv", 2},
    [VECTOR_MAXIMUM] = {"Maximum", 2},
    [VECTOR_MINIMUM] = {"Minimum", 2},
    [VECTOR_SQUARED_DIFFERENCE] = {"SquaredDifference", 2},
    [VECTOR_RELU_GRADIENT] = {"ReluGrad", 2},
    [VECTOR_NEGATE] = {"Neg", 1},
    [VECTOR_ABS] = {"Abs", 1},
    [VECTOR_SQUARE] = {"Square", 1},
    [VECTOR_SQRT] = {"Sqrt", 1},
    [VECTOR_RSQRT] = {"Rsqrt", 1},
    [VECTOR_RECIPROCAL] = {"Reciprocal", 1},
    [VECTOR_RELU] = {"Relu", 1},
    [VECTOR_EXP] = {"Exp", 1},
    [VECTOR_SIGMOID] = {"Sigmoid", 1},
    [VECTOR_TANH] = {"Tanh", 1},
};

union elements {
    char bytes[BYTES];
    float floats[BYTES / sizeof(float)];
    double doubles[BYTES / sizeof(double)];
};

static uint64_t next_random(void)
{
    static uint64_t state = 1;

    state = state * 6364136223846793005 + 1442695040888963407;
    return state >> 32;
}

static double random_number(bool special)
{
    static const double specials[] = {NAN, INFINITY, -INFINITY, 0.0, -0.0, FLT_MAX, FLT_TRUE_MIN};

    if (special && next_random() % 4 == 0)
        return specials[next_random() % ARRAY_SIZE(specials)];
    return (double)next_random() / 0x1p28 - 8;
}

static union elements random_buffer(enum dtype dtype, bool special)
{
    union elements buffer;

    for (size_t i = 0; i < BYTES; i++)
        buffer.bytes[i] = (char)next_random();
    for (size_t i = 0; dtype == DT_FLOAT && i < ARRAY_SIZE(buffer.floats); i++)
        buffer.floats[i] = (float)random_number(special);
    for (size_t i = 0; dtype == DT_DOUBLE && i < ARRAY_SIZE(buffer.doubles); i++)
        buffer.doubles[i] = random_number(special);
    return buffer;
}

/* Which NaN an operation gives depends on the order of its operands, which is the compiler's. */
static void unify_nans(enum dtype dtype, union elements *buffer)
{
    for (size_t i = 0; dtype == DT_FLOAT && i < ARRAY_SIZE(buffer->floats); i++)
        buffer->floats[i] = isnan(buffer->floats[i]) ? NAN : buffer->floats[i];
    for (size_t i = 0; dtype == DT_DOUBLE && i < ARRAY_SIZE(buffer->doubles); i++)
        buffer->doubles[i] = isnan(buffer->doubles[i]) ? NAN : buffer->doubles[i];
}

struct form {
    int64_t steps[2];
    int out; /* which of three buffers; the operands are the first two */
};

/* The strip starts one element in, so it is not aligned and has neighbours that must not change. */
static void apply(strip_fn *loop, enum dtype dtype, struct form form, int64_t count,
                  union elements buffers[3])
{
    size_t size = dtype_size(dtype);

    assert_ok(loop(&(struct strip){buffers[form.out].bytes + size,
                                   {buffers[0].bytes + size, buffers[1].bytes + size},
                                   {form.steps[0], form.steps[1]},
                                   count}));
    unify_nans(dtype, &buffers[form.out]);
}

static void compare_strips(enum vector_op op, enum dtype dtype, strip_fn *reference, enum isa isa)
{
    static const struct form forms[] = {{{1, 1}, 2}, {{1, 1}, 0}, {{1, 1}, 1}, {{1, 0}, 2},
                                        {{1, 0}, 0}, {{0, 1}, 2}, {{0, 1}, 1}};

    for (size_t form = 0; form < (ops[op].operands == 2 ? ARRAY_SIZE(forms) : 2); form++) {
        for (int64_t count = 1; count <= LONGEST; count++) {
            union elements expected[3], actual[3];

            for (size_t i = 0; i < 3; i++)
                expected[i] = actual[i] = random_buffer(dtype, true);
            apply(reference, dtype, forms[form], count, expected);
            apply(ISA_SELECT(arithmetic, isa)->strips[op][dtype], dtype, forms[form], count,
                  actual);
            for (size_t i = 0; i < 3; i++)
                if (memcmp(expected[i].bytes, actual[i].bytes, BYTES) != 0)
                    ck_abort_msg("%s of %d %s in form %zu differs on %s", ops[op].op, (int)count,
                                 dtype_name(dtype), form, isa_name(isa));
        }
    }
}

static const struct elementwise_op *plain_op(enum vector_op op)
{
    return kernel_find(ops[op].op)->detail;
}

START_TEST(every_instruction_set_gives_the_same_bits)
{
    for (enum vector_op op = VECTOR_NONE + 1; op < VECTOR_OP_COUNT; op++) {
        ck_assert_int_eq(plain_op(op)->vector, op);
        ck_assert(arithmetic_portable.strips[op][DT_FLOAT] != NULL);
        for (enum dtype dtype = 0; dtype < DT_COUNT; dtype++) {
            strip_fn *portable = arithmetic_portable.strips[op][dtype];

            for (enum isa isa = 0; portable && isa < ISA_COUNT; isa++)
                if (isa_is_supported(isa))
                    compare_strips(op, dtype,
                                   op < VECTOR_EXP ? plain_op(op)->loops[dtype] : portable, isa);
        }
    }
}
END_TEST

static float function_at(strip_fn *loop, float x)
{
    float y = 0;

    assert_ok(loop(&(struct strip){&y, {&x}, {1}, 1}));
    return y;
}

START_TEST(exponentials_are_within_four_units_in_the_last_place)
{
    for (enum vector_op op = VECTOR_EXP; op < VECTOR_OP_COUNT; op++) {
        for (uint64_t bits = 0; bits <= UINT32_MAX; bits += 0x4000) {
            float x = float_of_bits((uint32_t)bits);
            float expected = function_at(plain_op(op)->loops[DT_FLOAT], x);
            float actual = function_at(arithmetic_portable.strips[op][DT_FLOAT], x);
            int64_t units = (int64_t)bits_of_float(actual) - bits_of_float(expected);

            if (isnan(expected) ? !isnan(actual) : units < -4 || units > 4)
                ck_abort_msg("%s(%a) is %a, not %a", ops[op].op, x, actual, expected);
        }
    }
}
END_TEST

static void compare_folds(enum dtype dtype, struct fold fold, struct fold portable, int power)
{
    for (int64_t count = 0; count <= LONGEST; count++) {
        union elements xs = random_buffer(dtype, false), totals = random_buffer(DT_DOUBLE, false);
        union elements expected = totals;
        double total = 1, portable_total = 1, plain_total = 1;

        for (int64_t i = 0; i < count; i++) {
            double x = dtype == DT_FLOAT ? xs.floats[i] : xs.doubles[i];

            plain_total += power == 2 ? x * x : x;
            expected.doubles[i] += power == 2 ? x * x : x;
        }
        fold.row(totals.doubles, xs.bytes, count);
        ck_assert_mem_eq(totals.bytes, expected.bytes, BYTES);
        fold.run(&total, xs.bytes, count);
        portable.run(&portable_total, xs.bytes, count);
        ck_assert_double_eq(total, portable_total);
        ck_assert_double_eq_tol(total, plain_total, 1e-10);
    }
}

START_TEST(sums_agree)
{
    for (enum isa isa = 0; isa < ISA_COUNT; isa++) {
        const struct arithmetic *ours = ISA_SELECT(arithmetic, isa);

        for (enum dtype dtype = DT_FLOAT; isa_is_supported(isa) && dtype <= DT_DOUBLE; dtype++) {
            compare_folds(dtype, ours->sum[dtype], arithmetic_portable.sum[dtype], 1);
            compare_folds(dtype, ours->sum_of_squares[dtype],
                          arithmetic_portable.sum_of_squares[dtype], 2);
        }
    }
}
END_TEST

TEST_SUITE("arithmetic", every_instruction_set_gives_the_same_bits,
           exponentials_are_within_four_units_in_the_last_place, sums_agree)
