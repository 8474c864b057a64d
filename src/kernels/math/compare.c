/* Comparisons and logic: the element-wise ops that give bools. */
#include "kernels/math/broadcast.h"
#include "kernels/math/formula.h"
#include "kernels/registry.h"

/* clang-format off */
#define EACH_QUANTIZED(X, ...) X(DT_QINT8, i8, __VA_ARGS__) X(DT_QUINT8, u8, __VA_ARGS__) \
                               X(DT_QINT16, i16, __VA_ARGS__) X(DT_QUINT16, u16, __VA_ARGS__) \
                               X(DT_QINT32, i32, __VA_ARGS__)
#define EACH_EQUATABLE(X, ...) EACH_NUMBER(X, __VA_ARGS__) EACH_BOOL(X, __VA_ARGS__) \
                               EACH_QUANTIZED(X, __VA_ARGS__) X(DT_STRING, string, __VA_ARGS__)

#define TEST(name, EACH, formula) EACH(UNARY_TO, b8, name, formula) OP(name, EACH, )
#define ORDER(name, formula) EACH_REAL(BINARY_TO, b8, name, formula) OP(name, EACH_REAL, )

typedef const struct string *string_stored;
typedef struct span string_value;
#define string_load string_span

EACH_NUMBER(BINARY_TO, b8, equal, x == y)
EACH_BOOL(BINARY, equal, x == y)
BINARY_TO(DT_STRING, string, b8, equal, span_equal(x, y))
OP(equal, EACH_EQUATABLE, );

EACH_NUMBER(BINARY_TO, b8, not_equal, x != y)
EACH_BOOL(BINARY, not_equal, x != y)
BINARY_TO(DT_STRING, string, b8, not_equal, !span_equal(x, y))
OP(not_equal, EACH_EQUATABLE, );

EACH_FLOATING(BINARY_TO, b8, nearly_equal, fabs(x - y) <= parameter)
OP(nearly_equal, EACH_FLOATING, .parameter = "tolerance", .same_shapes = true);

ORDER(less, x < y);
ORDER(less_equal, x <= y);
ORDER(greater, x > y);
ORDER(greater_equal, x >= y);

TEST(is_nan, EACH_FLOATING, isnan(x));
TEST(is_infinite, EACH_FLOATING, isinf(x));
TEST(is_finite, EACH_FLOATING, isfinite(x));

BINARY_OP(logical_and, EACH_BOOL, x && y, );
BINARY_OP(logical_or, EACH_BOOL, x || y, );
UNARY_OP(logical_not, EACH_BOOL, !x, );
/* clang-format on */

struct equality {
    struct loop loop; /* first, for elementwise_run */
    bool shapes_may_clash;
};

static struct status *prepare_equality(struct kernel_setup *setup)
{
    struct equality *equality = setup->state;

    equality->shapes_may_clash = !kernel_attr_bool(setup, "incompatible_shape_error");
    return elementwise_prepare(setup);
}

static struct status *run_equality(struct kernel_call *call)
{
    const struct equality *equality = call->state;

    if (equality->shapes_may_clash) {
        struct shape shape = call->inputs[0]->shape;

        if (!broadcast_with(&shape, &call->inputs[1]->shape))
            return kernel_output_bool(call, 0, call->kernel->detail == &not_equal_op);
    }
    return elementwise_run(call);
}

#define EQUALITY(op, name)                                                                         \
    op, run_equality, prepare_equality, sizeof(struct equality), &name##_op,                       \
        .types = {{"T", name##_dtypes}}

static const struct kernel kernels[] = {
    {EQUALITY("Equal", equal)},
    {EQUALITY("NotEqual", not_equal)},
    {ELEMENTWISE("ApproximateEqual", nearly_equal)},
    {ELEMENTWISE("Less", less)},
    {ELEMENTWISE("LessEqual", less_equal)},
    {ELEMENTWISE("Greater", greater)},
    {ELEMENTWISE("GreaterEqual", greater_equal)},
    {ELEMENTWISE("IsNan", is_nan)},
    {ELEMENTWISE("IsInf", is_infinite)},
    {ELEMENTWISE("IsFinite", is_finite)},
    {UNTYPED_ELEMENTWISE("LogicalAnd", logical_and)},
    {UNTYPED_ELEMENTWISE("LogicalOr", logical_or)},
    {UNTYPED_ELEMENTWISE("LogicalNot", logical_not)},
};

const struct kernel_family compare_kernels = KERNEL_FAMILY("Comparison and logic", kernels);
