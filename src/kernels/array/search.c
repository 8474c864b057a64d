/* Finding where elements are, or where they would go. */
#include "kernels/array/keys.h"
#include "kernels/registry.h"
#include "tensor/numeric.h"

#define DEFINE_MARK(dtype, tag, ...)                                                               \
    static int64_t mark_##tag(bool *marks, const void *elements, int64_t count)                    \
    {                                                                                              \
        int64_t marked = 0;                                                                        \
        for (int64_t i = 0; i < count; i++)                                                        \
            marked += marks[i] = tag##_load(((const tag##_stored *)elements)[i]) != 0;             \
        return marked;                                                                             \
    }
EACH_NUMBER(DEFINE_MARK, )
EACH_BOOL(DEFINE_MARK, )

/* Marks the elements that are not zero, and counts them. */
typedef int64_t mark_fn(bool *marks, const void *elements, int64_t count);
static mark_fn *const mark[DT_COUNT] = {EACH_NUMBER(BY_DTYPE, mark) EACH_BOOL(BY_DTYPE, mark)};

static struct status *run_where(struct kernel_call *call)
{
    const struct tensor *input = call->inputs[0];
    const int rank = input->shape.rank;
    struct tensor *output;
    bool *marks;

    TRY(kernel_scratch(call, input->count, sizeof *marks, &marks));

    const int64_t marked = mark[input->dtype](marks, input->data, input->count);
    TRY(kernel_output(call, 0, SHAPE_OF(marked, rank), &output));

    int64_t *coordinates = output->data;
    for (int64_t i = 0; i < input->count && rank > 0; i++) {
        int64_t rest = i;

        if (!marks[i])
            continue;
        for (int axis = rank - 1; axis > 0; axis--) {
            coordinates[axis] = rest % input->shape.dims[axis];
            rest /= input->shape.dims[axis];
        }
        coordinates[0] = rest;
        coordinates += rank;
    }
    return NULL;
}

struct needle {
    uint64_t key;
    bool after_equals;
    bool floating;
};

/* Nothing is less or greater than a NaN. */
static inline bool goes_after(struct needle needle, uint64_t key)
{
    if (needle.floating && (key == KEY_OF_NAN || needle.key == KEY_OF_NAN))
        return needle.after_equals;
    return needle.after_equals ? key <= needle.key : key < needle.key;
}

static int64_t bisect(const uint64_t *sorted, int64_t count, struct needle needle)
{
    int64_t begin = 0;

    while (count > 0) {
        int64_t half = count / 2;
        bool after = goes_after(needle, sorted[begin + half]);

        begin += after ? half + 1 : 0;
        count = after ? count - half - 1 : half;
    }
    return begin;
}

/* Outputs the place of each value in its row of `sorted`. Both are taken as `rows` rows. */
static struct status *output_places(struct kernel_call *call, const struct tensor *sorted,
                                    const struct tensor *values, int64_t rows, bool after_equals)
{
    struct needle needle = {0, after_equals, dtype_in(values->dtype, DTYPES_FLOATING)};
    uint64_t *sorted_keys, *value_keys;
    int64_t *places;

    TRY(element_keys(call, sorted, &sorted_keys));
    TRY(element_keys(call, values, &value_keys));
    TRY(kernel_scratch(call, values->count, sizeof *places, &places));
    for (int64_t i = 0; i < values->count;) {
        const int64_t length = sorted->count / rows;

        for (int64_t end = i + values->count / rows; i < end; i++) {
            needle.key = value_keys[i];
            places[i] = bisect(sorted_keys, length, needle);
        }
        sorted_keys += length;
    }
    return kernel_output_integers(call, 0, &values->shape, places);
}

static struct status *search_rows(struct kernel_call *call, bool after_equals)
{
    const struct tensor *sorted = call->inputs[0], *values = call->inputs[1];

    TRY(kernel_check_rank(call, 0, 2, "sorted_inputs"));
    TRY(kernel_check_rank(call, 1, 2, "values"));
    if (sorted->shape.dims[0] != values->shape.dims[0])
        return invalid_argument("shapes %s and %s differ in their number of rows",
                                SHAPE_STRING(&sorted->shape), SHAPE_STRING(&values->shape));
    return output_places(call, sorted, values, values->shape.dims[0], after_equals);
}

static struct status *run_lower_bound(struct kernel_call *call)
{
    return search_rows(call, false);
}

static struct status *run_upper_bound(struct kernel_call *call)
{
    return search_rows(call, true);
}

/* The state is the boundaries, as a tensor. */
static struct status *prepare_bucketize(struct kernel_setup *setup)
{
    struct tensor **state = setup->state;
    const float *boundaries;
    size_t count = kernel_attr_floats(setup, "boundaries", &boundaries);

    for (size_t i = 1; i < count; i++)
        if (boundaries[i] < boundaries[i - 1])
            return invalid_argument("Expected sorted boundaries, but %g follows %g", boundaries[i],
                                    boundaries[i - 1]);
    TRY(tensor_of(DT_FLOAT, SHAPE_OF((int64_t)count), boundaries, state));
    return arena_adopt(setup->arena, *state);
}

static struct status *run_bucketize(struct kernel_call *call)
{
    const struct tensor *const *boundaries = call->state;
    const struct tensor *input = call->inputs[0];
    struct tensor *values = call->inputs[0];

    /* All floating dtypes share their keys, and TensorFlow compares an integer as a float. */
    if (dtype_in(input->dtype, DTYPES_INDEX)) {
        TRY(kernel_temporary(call, DT_FLOAT, &input->shape, &values));
        for (int64_t i = 0; i < input->count; i++)
            ((float *)values->data)[i] = (float)tensor_integer(input, i);
    }
    return output_places(call, *boundaries, values, 1, true);
}

static const struct kernel kernels[] = {
    {"Where", run_where, .types = {{"T", DTYPES_NUMBER | DT_BIT(DT_BOOL)}}},
    {"LowerBound", run_lower_bound, .types = {{"T", DTYPES_REAL}, {"out_type", DTYPES_INDEX}}},
    {"UpperBound", run_upper_bound, .types = {{"T", DTYPES_REAL}, {"out_type", DTYPES_INDEX}}},
    {"Bucketize", run_bucketize, prepare_bucketize, sizeof(struct tensor *),
     .types = {{"T", DTYPES_INDEX | DTYPES_FLOATING}}},
};

const struct kernel_family search_kernels = KERNEL_FAMILY("Searching and counting", kernels);
