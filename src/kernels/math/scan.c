/* Ops that go along one axis in order: running totals, and the position of an extreme. */
#include "kernels/math/total.h"
#include "kernels/registry.h"

/* So many neighbouring lines advance together, so that memory is read in order. */
#define BUNDLE 64

struct lines;

/* Does `count` lines that start side by side at element `first`; the first is line `line`. */
typedef void bundle_fn(const struct lines *lines, int64_t first, int64_t line, int64_t count);

/* A tensor as [outer, length, inner] is outer * inner lines of `length` elements. */
struct lines {
    int64_t length, inner;
    const void *in;
    void *out;
    bool exclusive, reverse;
    bundle_fn *bundle;
};

#define SCAN(dtype, tag, name, initial, combine)                                                   \
    static void name##_##tag(const struct lines *lines, int64_t first, UNUSED int64_t line,        \
                             int64_t count)                                                        \
    {                                                                                              \
        tag##_total totals[BUNDLE];                                                                \
                                                                                                   \
        for (int64_t i = 0; i < count; i++)                                                        \
            totals[i] = initial;                                                                   \
        for (int64_t step = 0; step < lines->length; step++) {                                     \
            int64_t at =                                                                           \
                first + (lines->reverse ? lines->length - 1 - step : step) * lines->inner;         \
                                                                                                   \
            for (int64_t i = 0; i < count; i++, at++) {                                            \
                tag##_total before = totals[i];                                                    \
                                                                                                   \
                totals[i] = combine(before, tag##_load(((const tag##_stored *)lines->in)[at]));    \
                ((tag##_stored *)lines->out)[at] =                                                 \
                    tag##_store(lines->exclusive ? before : totals[i]);                            \
            }                                                                                      \
        }                                                                                          \
    }

/* The first of equal extremes wins, and a NaN never does. */
#define SEARCH(dtype, tag, name, worst, beats)                                                     \
    static void name##_##tag(const struct lines *lines, int64_t first, int64_t line,               \
                             int64_t count)                                                        \
    {                                                                                              \
        const tag##_stored *xs = (const tag##_stored *)lines->in + first;                          \
        int64_t *positions = (int64_t *)lines->out + line;                                         \
        tag##_value best[BUNDLE];                                                                  \
                                                                                                   \
        for (int64_t i = 0; i < count; i++) {                                                      \
            best[i] = worst(tag);                                                                  \
            positions[i] = 0;                                                                      \
        }                                                                                          \
        for (int64_t step = 0; step < lines->length; step++, xs += lines->inner) {                 \
            for (int64_t i = 0; i < count; i++) {                                                  \
                if (tag##_load(xs[i]) beats best[i]) {                                             \
                    best[i] = tag##_load(xs[i]);                                                   \
                    positions[i] = step;                                                           \
                }                                                                                  \
            }                                                                                      \
        }                                                                                          \
    }

static double log_add_exp(double a, double b)
{
    return a == b ? a + M_LN2 : MAX(a, b) + log1p(exp(-fabs(a - b)));
}

#define ALWAYS_FALSE(tag) false
#define ALWAYS_TRUE(tag) true

EACH_NUMBER(SCAN, sum, 0, PLUS)
EACH_NUMBER(SCAN, product, 1, TIMES)
EACH_FLOATING(SCAN, log_sum_exp, -INFINITY, log_add_exp)
EACH_REAL(SEARCH, largest, LOWEST, >)
EACH_REAL(SEARCH, smallest, HIGHEST, <)
EACH_BOOL(SEARCH, largest, ALWAYS_FALSE, >)
EACH_BOOL(SEARCH, smallest, ALWAYS_TRUE, <)

typedef bundle_fn *const bundle_table[DT_COUNT];

static bundle_table sums = {EACH_NUMBER(BY_DTYPE, sum)};
static bundle_table products = {EACH_NUMBER(BY_DTYPE, product)};
static bundle_table log_sum_exps = {EACH_FLOATING(BY_DTYPE, log_sum_exp)};
static bundle_table largest = {EACH_REAL(BY_DTYPE, largest) EACH_BOOL(BY_DTYPE, largest)};
static bundle_table smallest = {EACH_REAL(BY_DTYPE, smallest) EACH_BOOL(BY_DTYPE, smallest)};

static void do_lines(void *context, int64_t begin, int64_t end)
{
    const struct lines *lines = context;

    while (begin < end) {
        int64_t outer = begin / lines->inner, inner = begin % lines->inner;
        int64_t count = MIN(MIN(end - begin, lines->inner - inner), BUNDLE);

        lines->bundle(lines, outer * lines->length * lines->inner + inner, begin, count);
        begin += count;
    }
}

/* `lines` comes with its options and `out`. */
static void along_axis(const struct kernel_call *call, int axis, struct lines lines)
{
    const struct tensor *in = call->inputs[0];

    if (!in->count)
        return;
    lines.in = in->data;
    lines.length = in->shape.dims[axis];
    lines.inner = shape_product(&in->shape, axis + 1, in->shape.rank);
    lines.bundle = ((bundle_fn *const *)call->kernel->detail)[in->dtype];
    kernel_split(call, in->count / lines.length, 2 * lines.length * (int64_t)dtype_size(in->dtype),
                 do_lines, &lines);
}

static struct status *read_axis(const struct kernel_call *call, int *axis)
{
    int64_t given;

    TRY(kernel_input_integer(call, 1, "axis", &given));
    return shape_axis(call->inputs[0]->shape.rank, given, axis);
}

static struct status *prepare_scan(struct kernel_setup *setup)
{
    struct lines *options = setup->state;

    options->exclusive = kernel_attr_bool(setup, "exclusive");
    options->reverse = kernel_attr_bool(setup, "reverse");
    return NULL;
}

static struct status *run_scan(struct kernel_call *call)
{
    struct lines lines = *(const struct lines *)call->state;
    struct tensor *out;
    int axis;

    TRY(kernel_check_rank(call, 1, 0, "axis"));
    TRY(read_axis(call, &axis));
    TRY(kernel_output_in_place(call, 0, &call->inputs[0]->shape, 1 << 0, &out));
    lines.out = out->data;
    along_axis(call, axis, lines);
    return NULL;
}

static struct status *run_search(struct kernel_call *call)
{
    const struct shape *shape = &call->inputs[0]->shape;
    struct shape others = {0};
    int64_t *positions;
    int axis;

    TRY(read_axis(call, &axis));
    if (shape->dims[axis] == 0)
        return invalid_argument("Reduction axis %d is empty in shape %s", axis,
                                SHAPE_STRING(shape));
    TRY(shape_append_range(&others, shape, 0, axis));
    TRY(shape_append_range(&others, shape, axis + 1, shape->rank));
    TRY(kernel_scratch(call, shape_product(&others, 0, others.rank), sizeof *positions,
                       &positions));
    along_axis(call, axis, (struct lines){.out = positions});
    return kernel_output_integers(call, 0, &others, positions);
}

#define SCAN_KERNEL(op, table, dtypes)                                                             \
    op, run_scan, prepare_scan, sizeof(struct lines), table, .types = {{"T", dtypes}}
#define SEARCH_KERNEL(op, table)                                                                   \
    op, run_search,                                                                                \
        .detail = table,                                                                           \
        .types = {{"T", DTYPES_REAL | DT_BIT(DT_BOOL)}, {"output_type", DTYPES_INTEGER}}

static const struct kernel kernels[] = {
    {SCAN_KERNEL("Cumsum", sums, DTYPES_NUMBER)},
    {SCAN_KERNEL("Cumprod", products, DTYPES_NUMBER)},
    {SCAN_KERNEL("CumulativeLogsumexp", log_sum_exps, DTYPES_FLOATING)},
    {SEARCH_KERNEL("ArgMax", largest)},
    {SEARCH_KERNEL("ArgMin", smallest)},
};

const struct kernel_family scan_kernels = KERNEL_FAMILY("Reductions", kernels);
