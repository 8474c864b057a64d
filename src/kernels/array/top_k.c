/* The greatest or least elements of each row. Ties go to the earlier one, and NaN is greatest. */
#include <inttypes.h>

#include "kernels/array/keys.h"
#include "kernels/array/rows.h"
#include "kernels/registry.h"

/* About the bytes that could be moved while one element is weighed against the heap. */
#define COST_PER_ELEMENT 32

struct selection {
    uint64_t *keys;
    int64_t rows, columns, k;
    int64_t *chosen; /* k columns for each row, best first */
};

static inline bool ranks_below(const uint64_t *keys, int64_t a, int64_t b)
{
    return keys[a] < keys[b] || (keys[a] == keys[b] && a > b);
}

/* Puts `column` at `hole` or beneath it, in a heap that has its worst on top. */
static void sift_down(const uint64_t *keys, int64_t *heap, int64_t size, int64_t hole,
                      int64_t column)
{
    for (int64_t child; (child = 2 * hole + 1) < size; hole = child) {
        child += child + 1 < size && ranks_below(keys, heap[child + 1], heap[child]);
        if (!ranks_below(keys, heap[child], column))
            break;
        heap[hole] = heap[child];
    }
    heap[hole] = column;
}

static void select_rows(void *context, int64_t begin, int64_t end)
{
    const struct selection *selection = context;
    const int64_t k = selection->k, columns = selection->columns;

    for (int64_t row = begin; row < end; row++) {
        const uint64_t *keys = selection->keys + row * columns;
        int64_t *heap = selection->chosen + row * k;

        for (int64_t i = k - 1; i >= 0; i--)
            sift_down(keys, heap, k, i, i);
        for (int64_t i = k; i < columns; i++)
            if (keys[i] > keys[heap[0]])
                sift_down(keys, heap, k, 0, i);
        for (int64_t size = k - 1; size > 0; size--) {
            int64_t last = heap[size];

            heap[size] = heap[0];
            sift_down(keys, heap, size, 0, last);
        }
    }
}

/* Chooses from the last axis of input 0. */
static struct status *select_best(struct kernel_call *call, int64_t k, bool least,
                                  struct selection *selection)
{
    const struct tensor *input = call->inputs[0];
    const int last = input->shape.rank - 1;

    *selection = (struct selection){.k = k};
    if (last < 0 || k < 0 || k > input->shape.dims[last])
        return invalid_argument("cannot take %" PRId64 " elements from each row of shape %s", k,
                                SHAPE_STRING(&input->shape));
    selection->columns = input->shape.dims[last];
    selection->rows = k ? shape_product(&input->shape, 0, last) : 0;
    TRY(element_keys(call, input, &selection->keys));
    TRY(kernel_scratch(call, selection->rows * k, sizeof *selection->chosen, &selection->chosen));
    for (int64_t i = 0; least && i < input->count; i++)
        selection->keys[i] = ~selection->keys[i];
    if (selection->rows)
        kernel_split(call, selection->rows, selection->columns * COST_PER_ELEMENT, select_rows,
                     selection);
    return NULL;
}

/* Output 0 is the elements of each row that rank `first` or lower among the chosen. */
static struct status *output_values(struct kernel_call *call, const struct selection *selection,
                                    int64_t first, const struct shape *shape)
{
    const struct tensor *input = call->inputs[0];
    const struct row_format element = row_format(input->dtype, 1);
    struct tensor *values;

    TRY(kernel_output(call, 0, shape, &values));
    for (int64_t row = 0, to = 0; row < selection->rows; row++) {
        const int64_t *chosen = selection->chosen + row * selection->k;

        for (int64_t i = first; i < selection->k; i++)
            row_copy(element, values, to++, input, row * selection->columns + chosen[i]);
    }
    return NULL;
}

static struct status *prepare_top_k(struct kernel_setup *setup)
{
    *(int64_t *)setup->state = kernel_attr_int(setup, "k");
    return NULL;
}

/* Sorts whatever `sorted` says: without it any order will do. */
static struct status *run_top_k(struct kernel_call *call)
{
    struct shape shape = call->inputs[0]->shape;
    struct selection selection;
    int64_t k;

    if (call->input_count > 1)
        TRY(kernel_input_integer(call, 1, "k", &k));
    else
        k = *(const int64_t *)call->state;
    TRY(select_best(call, k, false, &selection));
    shape.dims[shape.rank - 1] = k;
    TRY(output_values(call, &selection, 0, &shape));
    return kernel_output_integers(call, 1, &shape, selection.chosen);
}

static struct status *prepare_nth_element(struct kernel_setup *setup)
{
    *(bool *)setup->state = kernel_attr_bool(setup, "reverse");
    return NULL;
}

static struct status *run_nth_element(struct kernel_call *call)
{
    const bool *reverse = call->state;
    struct shape shape = call->inputs[0]->shape;
    struct selection selection;
    int64_t n;

    TRY(kernel_input_integer(call, 1, "n", &n));
    if (n < 0)
        return invalid_argument("n must not be negative, but is %" PRId64, n);
    TRY(select_best(call, n + 1, !*reverse, &selection));
    shape.rank--;
    return output_values(call, &selection, n, &shape);
}

static const struct kernel kernels[] = {
    {"TopK", run_top_k, prepare_top_k, sizeof(int64_t), .types = {{"T", DTYPES_REAL}}},
    {"TopKV2", run_top_k,
     .types = {{"T", DTYPES_REAL}, {"Tk", DTYPES_SIGNED}, {"index_type", DTYPES_SIGNED}}},
    {"NthElement", run_nth_element, prepare_nth_element, sizeof(bool),
     .types = {{"T", DTYPES_REAL}}},
};

const struct kernel_family top_k_kernels = KERNEL_FAMILY("Searching and counting", kernels);
