/* Tensors as arrays of sets: the last axis holds the members, and the others say of which set. */
#include <stdlib.h>
#include <strings.h>

#include "kernels/array/keys.h"
#include "kernels/array/window.h"
#include "kernels/registry.h"
#include "kernels/sparse_tensors/entries.h"

#define DTYPES_MEMBER (DTYPES_INTEGER | DT_BIT(DT_STRING))

/* Which operands have a member. */
enum presence {
    IN_A = 1,
    IN_B = 2,
    IN_BOTH = IN_A | IN_B
};

struct set_operation {
    unsigned kept; /* a bit for each presence that puts a member in the result */
    bool validates;
};

struct operand {
    const struct tensor *values;
    struct shape sets;      /* without the last axis */
    struct entries entries; /* no coordinates if it is dense */
};

struct member {
    int64_t set; /* a row-major position */
    uint64_t key;
    const void *element;
    unsigned presence;
};

struct members {
    struct member *items;
    int64_t count;
    enum dtype dtype;
};

static struct status *prepare_size(struct kernel_setup *setup)
{
    struct set_operation *operation = setup->state;

    operation->validates = kernel_attr_bool(setup, "validate_indices");
    return NULL;
}

static struct status *prepare_operation(struct kernel_setup *setup)
{
    static const struct {
        const char *name;
        unsigned kept;
    } known[] = {{"a-b", 1 << IN_A},
                 {"b-a", 1 << IN_B},
                 {"intersection", 1 << IN_BOTH},
                 {"union", 1 << IN_A | 1 << IN_B | 1 << IN_BOTH}};
    const struct span name = kernel_attr_string(setup, "set_operation");
    struct set_operation *operation = setup->state;

    for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
        if (name.size == strlen(known[i].name) &&
            strncasecmp(name.data, known[i].name, name.size) == 0) {
            operation->kept = known[i].kept;
            return prepare_size(setup);
        }
    }
    return invalid_argument("Invalid set_operation '%.*s'", SPAN_ARGS(name));
}

static struct status *read_operand(struct kernel_call *call, size_t first, bool is_sparse,
                                   struct operand *operand)
{
    const struct set_operation *operation = call->state;
    struct sparse sparse = {.values = call->inputs[first], .dense = call->inputs[first]->shape};

    if (is_sparse)
        TRY(sparse_input(call, first, &sparse));
    *operand = (struct operand){sparse.values, sparse.dense, sparse.entries};
    if (sparse.dense.rank < 2)
        return invalid_argument("Invalid rank: sets need two dimensions or more, not shape %s",
                                SHAPE_STRING(&sparse.dense));
    operand->sets.rank--;
    TRY(sparse_check_shape(&sparse.dense, STATUS_INVALID_ARGUMENT));
    return operation->validates
               ? sparse_check_canonical(&sparse)
               : entries_check_bounds(&sparse.entries, &sparse.dense, STATUS_INTERNAL);
}

static struct status *add_members(struct kernel_call *call, const struct operand *operand,
                                  enum presence presence, struct members *members)
{
    const struct tensor *values = operand->values;
    uint64_t *keys = NULL;

    if (values->dtype != DT_STRING)
        TRY(element_keys(call, values, &keys));
    for (int64_t i = 0; i < values->count; i++) {
        int64_t set =
            operand->entries.coordinates
                ? coordinates_flatten(coordinates_of(&operand->entries, i), &operand->sets)
                : i / values->shape.dims[operand->sets.rank];

        members->items[members->count++] =
            (struct member){set, keys ? keys[i] : 0, tensor_element(values, i), presence};
    }
    return NULL;
}

static int compare_members(const void *left, const void *right, void *context)
{
    const struct members *members = context;
    const struct member *a = left, *b = right;

    if (a->set != b->set)
        return a->set < b->set ? -1 : 1;
    if (members->dtype == DT_STRING)
        return span_compare(string_span(*(struct string *const *)a->element),
                            string_span(*(struct string *const *)b->element));
    return (a->key > b->key) - (a->key < b->key);
}

/* Each member of either operand once, by set and then by value. `b` may be NULL. */
static struct status *distinct_members(struct kernel_call *call, const struct operand *a,
                                       const struct operand *b, struct members *members)
{
    struct member *items;
    int64_t distinct = 0;

    TRY(kernel_scratch(call, a->values->count + (b ? b->values->count : 0), sizeof *items, &items));
    *members = (struct members){items, 0, a->values->dtype};
    TRY(add_members(call, a, IN_A, members));
    if (b)
        TRY(add_members(call, b, IN_B, members));
    qsort_r(items, (size_t)members->count, sizeof *items, compare_members, members);
    for (int64_t i = 0; i < members->count; i++) {
        if (distinct && compare_members(&items[distinct - 1], &items[i], members) == 0)
            items[distinct - 1].presence |= items[i].presence;
        else
            items[distinct++] = items[i];
    }
    members->count = distinct;
    return NULL;
}

static struct status *output_members(struct kernel_call *call, const struct members *members,
                                     const struct shape *sets)
{
    struct tensor *indices, *values;
    struct shape dense = *sets;
    int64_t largest = 0;

    TRY(kernel_output(call, 0, SHAPE_OF(members->count, sets->rank + 1), &indices));
    TRY(kernel_output(call, 1, SHAPE_OF(members->count), &values));
    for (int64_t i = 0, size = 0; i < members->count; i++) {
        const struct member *member = &members->items[i];
        int64_t *coordinates = tensor_element(indices, i * (sets->rank + 1));

        if (i > 0 && member[-1].set != member->set)
            size = 0;
        coordinates_unflatten(member->set, sets, coordinates);
        coordinates[sets->rank] = size++;
        largest = MAX(largest, size);
        elements_copy(values->dtype, tensor_element(values, i), member->element, 1);
    }
    TRY(shape_append(&dense, largest));
    return output_dense_shape(call, 2, &dense);
}

/* A dense operand is one input and a sparse one three; the dense one comes first. */
static struct status *run_operation(struct kernel_call *call)
{
    const struct set_operation *operation = call->state;
    const bool a_is_sparse = call->input_count == 6, b_is_sparse = call->input_count > 2;
    struct members members;
    struct operand a, b;
    int64_t kept = 0;

    TRY(read_operand(call, 0, a_is_sparse, &a));
    TRY(read_operand(call, a_is_sparse ? 3 : 1, b_is_sparse, &b));
    if (!shape_equal(&a.sets, &b.sets))
        return invalid_argument("Mismatched shapes: %s and %s, without the last dimension",
                                SHAPE_STRING(&a.sets), SHAPE_STRING(&b.sets));
    TRY(distinct_members(call, &a, &b, &members));
    for (int64_t i = 0; i < members.count; i++)
        if (operation->kept >> members.items[i].presence & 1)
            members.items[kept++] = members.items[i];
    members.count = kept;
    return output_members(call, &members, &a.sets);
}

static struct status *run_size(struct kernel_call *call)
{
    struct operand operand;
    struct members members;
    struct tensor *sizes;

    TRY(read_operand(call, 0, true, &operand));
    TRY(output_filled(call, 0, &operand.sets, NULL, &sizes));
    TRY(distinct_members(call, &operand, NULL, &members));
    for (int64_t i = 0; i < members.count; i++)
        ((int32_t *)sizes->data)[members.items[i].set]++;
    return NULL;
}

#define ON_SETS(run, prepare)                                                                      \
    run, prepare, sizeof(struct set_operation), .types = {{"T", DTYPES_MEMBER}}

static const struct kernel kernels[] = {
    {"DenseToDenseSetOperation", ON_SETS(run_operation, prepare_operation)},
    {"DenseToSparseSetOperation", ON_SETS(run_operation, prepare_operation)},
    {"SparseToSparseSetOperation", ON_SETS(run_operation, prepare_operation)},
    {"SetSize", ON_SETS(run_size, prepare_size)},
};

const struct kernel_family set_kernels = KERNEL_FAMILY("Sparse tensors", kernels);
