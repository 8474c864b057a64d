/* Ops that tell equal items from distinct ones, by hashing. A NaN equals nothing. */
#include <inttypes.h>

#include "base/hash.h"
#include "kernels/array/keys.h"
#include "kernels/array/rows.h"
#include "kernels/array/window.h"
#include "kernels/registry.h"

/* Collisions cost mispredicted branches, which are dearer than clearing a sparse table. */
#define SLOTS_PER_ITEM 4

/* The rows of a tensor, numbered in order of first appearance. */
struct items {
    const struct tensor *tensor;
    int64_t count, width;
    uint64_t *element_keys; /* NULL for strings */
    uint64_t *keys;         /* of each item: its element's if it has one, else a hash */
    bool hashed;

    int32_t *numbers; /* of each item */
    int32_t *firsts;  /* for each number, the first item that has it */
    int32_t distinct;
};

static uint64_t hash_item(const struct items *items, int64_t item)
{
    bool floating = dtype_in(items->tensor->dtype, DTYPES_FLOATING);
    uint64_t hash = hash_secret();

    for (int64_t i = item * items->width; i < (item + 1) * items->width; i++) {
        if (!items->element_keys) {
            hash = hash_word_secretly(hash + hash_secretly(tensor_string(items->tensor, i)));
        } else if (floating && items->element_keys[i] == KEY_OF_NAN) {
            return KEY_OF_NAN;
        } else {
            hash = hash_bytes(&items->element_keys[i], sizeof(uint64_t), hash);
        }
    }
    return hash >> 1; /* never KEY_OF_NAN */
}

static bool items_equal(const struct items *items, int64_t a, int64_t b)
{
    a *= items->width;
    b *= items->width;
    for (int64_t i = 0; i < items->width; i++)
        if (items->element_keys ? items->element_keys[a + i] != items->element_keys[b + i]
                                : !span_equal(tensor_string(items->tensor, a + i),
                                              tensor_string(items->tensor, b + i)))
            return false;
    return true;
}

static struct status *make_keys(struct kernel_call *call, struct items *items)
{
    if (items->tensor->dtype != DT_STRING)
        TRY(element_keys(call, items->tensor, &items->element_keys));
    items->keys = items->element_keys;
    items->hashed = items->width != 1 || !items->element_keys;
    if (items->hashed) {
        TRY(kernel_scratch(call, items->count, sizeof *items->keys, &items->keys));
        for (int64_t i = 0; i < items->count; i++)
            items->keys[i] = hash_item(items, i);
    }
    return NULL;
}

/* The top bits are the well-mixed ones. The seed keeps a client from choosing keys that collide. */
static inline uint64_t scatter_key(uint64_t key, uint64_t seed)
{
    key = (key ^ seed) * 0x9e3779b97f4a7c15;
    return (key ^ key >> 32) * 0xd6e8feb86659fd93;
}

/* Open addressing; a slot holds one more than the index of an item that was the first of its kind.
 * Inlined so that the loop for plain ids has no call in it. */
static inline void probe_all(struct items *items, int32_t *slots, int bits, bool hashed)
{
    const bool floating = dtype_in(items->tensor->dtype, DTYPES_FLOATING);
    const uint64_t *keys = items->keys, seed = hash_secret(), mask = (UINT64_C(1) << bits) - 1;
    int32_t *numbers = items->numbers, *firsts = items->firsts, distinct = 0;

    for (int32_t i = 0, count = (int32_t)items->count; i < count; i++) {
        uint64_t slot = scatter_key(keys[i], seed) >> (64 - bits);
        int32_t match;

        while ((match = slots[slot] - 1) >= 0 &&
               (keys[match] != keys[i] || (hashed && !items_equal(items, match, i))))
            slot = (slot + 1) & mask;
        if (match >= 0) {
            numbers[i] = numbers[match];
            continue;
        }
        if (!floating || keys[i] != KEY_OF_NAN)
            slots[slot] = i + 1;
        firsts[distinct] = i;
        numbers[i] = distinct++;
    }
    items->distinct = distinct;
}

/* Takes `tensor` as `count` rows. */
static struct status *number_items(struct kernel_call *call, const struct tensor *tensor,
                                   int64_t count, struct items *items)
{
    int32_t *slots;
    int bits = 1;

    *items = (struct items){tensor, count, .width = count ? tensor->count / count : 0};
    if (count >= INT32_MAX)
        return invalid_argument("%" PRId64 " items are too many to compare", count);
    while (INT64_C(1) << bits < count * SLOTS_PER_ITEM)
        bits++;
    TRY(kernel_scratch(call, INT64_C(1) << bits, sizeof *slots, &slots));
    TRY(kernel_scratch(call, count, sizeof *items->numbers, &items->numbers));
    TRY(kernel_scratch(call, count, sizeof *items->firsts, &items->firsts));
    TRY(make_keys(call, items));
    memset(slots, 0, sizeof *slots << bits);
    if (items->hashed)
        probe_all(items, slots, bits, true);
    else
        probe_all(items, slots, bits, false);
    return NULL;
}

static struct status *output_indices(struct kernel_call *call, size_t index, const int32_t *values,
                                     int64_t count)
{
    struct tensor *output;

    TRY(kernel_output(call, index, SHAPE_OF(count), &output));
    if (output->dtype == DT_INT32)
        elements_copy(DT_INT32, output->data, values, count);
    else
        for (int64_t i = 0; i < count; i++)
            ((int64_t *)output->data)[i] = values[i];
    return NULL;
}

/* Output 0 is the chosen positions of input 0 along `axis`. */
static struct status *output_chosen(struct kernel_call *call, int axis, const int32_t *chosen,
                                    int64_t count)
{
    const struct tensor *input = call->inputs[0];
    const struct row_format format =
        row_format(input->dtype, shape_product(&input->shape, axis + 1, input->shape.rank));
    struct shape shape = input->shape;
    struct tensor *output;

    shape.dims[axis] = count;
    TRY(kernel_output(call, 0, &shape, &output));
    for (int64_t to = 0, block = 0; to * format.width < output->count;
         block += input->shape.dims[axis])
        for (int64_t i = 0; i < count; i++)
            row_copy(format, output, to++, input, block + chosen[i]);
    return NULL;
}

static struct status *output_counts(struct kernel_call *call, const struct items *items)
{
    int32_t *counts;

    TRY(kernel_scratch(call, items->distinct, sizeof *counts, &counts));
    elements_zero(DT_INT32, counts, items->distinct);
    for (int64_t i = 0; i < items->count; i++)
        counts[items->numbers[i]]++;
    return output_indices(call, 2, counts, items->distinct);
}

static struct status *read_unique_axis(const struct kernel_call *call, int *axis)
{
    const struct tensor *given = call->input_count > 1 ? call->inputs[1] : NULL;

    *axis = 0;
    if (given && (given->shape.rank != 1 || given->count > 1))
        return invalid_argument("axis must be a vector of at most one element, not of shape %s",
                                SHAPE_STRING(&given->shape));
    if (given && given->count)
        return shape_axis(call->inputs[0]->shape.rank, tensor_integer(given, 0), axis);
    return kernel_check_rank(call, 0, 1, "x");
}

static struct status *run_unique(struct kernel_call *call)
{
    struct tensor *rows = call->inputs[0];
    struct items items;
    int axis;

    TRY(read_unique_axis(call, &axis));

    const int64_t count = rows->shape.dims[axis];
    if (axis > 0) {
        const struct window folded = window_folded(rows, axis, axis + 1);
        struct window axis_first = folded;

        axis_first.axes[0] = folded.axes[1];
        axis_first.axes[1] = folded.axes[0];
        TRY(kernel_temporary(call, rows->dtype, SHAPE_OF(rows->count), &rows));
        window_gather(call, rows, &axis_first);
    }
    TRY(number_items(call, rows, count, &items));
    TRY(output_chosen(call, axis, items.firsts, items.distinct));
    TRY(output_indices(call, 1, items.numbers, count));
    return call->output_count > 2 ? output_counts(call, &items) : NULL;
}

/* Numbers y followed by x: an element of x is kept if the first of its kind is not in y. */
static struct status *run_list_diff(struct kernel_call *call)
{
    const struct tensor *x = call->inputs[0], *y = call->inputs[1];
    struct tensor *both;
    struct items items;
    int32_t *kept, count = 0;

    TRY(kernel_check_rank(call, 0, 1, "x"));
    TRY(kernel_check_rank(call, 1, 1, "y"));
    TRY(kernel_temporary(call, x->dtype, SHAPE_OF(y->count + x->count), &both));
    elements_copy(x->dtype, both->data, y->data, y->count);
    elements_copy(x->dtype, tensor_element(both, y->count), x->data, x->count);
    TRY(number_items(call, both, both->count, &items));
    TRY(kernel_scratch(call, x->count, sizeof *kept, &kept));
    for (int32_t i = 0; i < x->count; i++)
        if (items.firsts[items.numbers[y->count + i]] >= y->count)
            kept[count++] = i;
    TRY(output_chosen(call, 0, kept, count));
    return output_indices(call, 1, kept, count);
}

#define COMPARABLE                                                                                 \
    {"T", DTYPES_KEYED | DT_BIT(DT_STRING)},                                                       \
    {                                                                                              \
        "out_idx", DTYPES_INDEX                                                                    \
    }

static const struct kernel kernels[] = {
    {"Unique", run_unique, .types = {COMPARABLE}},
    {"UniqueV2", run_unique, .types = {COMPARABLE, {"Taxis", DTYPES_INDEX}}},
    {"UniqueWithCounts", run_unique, .types = {COMPARABLE}},
    {"UniqueWithCountsV2", run_unique, .types = {COMPARABLE, {"Taxis", DTYPES_INDEX}}},
    {"ListDiff", run_list_diff, .types = {COMPARABLE}},
};

const struct kernel_family unique_kernels = KERNEL_FAMILY("Searching and counting", kernels);
