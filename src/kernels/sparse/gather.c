/* Picking slices out of a tensor, or out of a variable without copying or holding the rest. */
#include <inttypes.h>

#include "kernels/registry.h"
#include "kernels/sparse/combine.h"
#include "kernels/sparse/coordinates.h"
#include "kernels/variables/access.h"

/* The source is a series of blocks of `block_rows` rows, and `picks` rows are taken from each.
 * A batch is `batch_blocks` blocks that take the same rows. */
struct gather {
    struct operands operands;
    const int64_t *rows; /* `picks` for each batch; a negative one is skipped */
    int64_t picks, block_rows, batch_blocks, width;
};

static void gather_range(void *context, int64_t begin, int64_t end)
{
    const struct gather gather = *(const struct gather *)context;
    stretches_fn *copy = combine_loop(COMBINE_ASSIGN, gather.operands.target->dtype);
    int64_t block = begin / gather.picks, pick = begin % gather.picks;
    const int64_t *rows = gather.rows + block / gather.batch_blocks * gather.picks;
    struct stretches stretches;

    stretches.length = gather.width;
    for (int64_t i = begin; i < end;) {
        int count = 0;

        for (; i < end && count < STRETCHES_MAX; i++) {
            stretches.target[count] = i * gather.width;
            stretches.source[count] = (block * gather.block_rows + rows[pick]) * gather.width;
            count += rows[pick] >= 0;
            if (++pick == gather.picks) {
                pick = 0;
                rows += ++block % gather.batch_blocks ? 0 : gather.picks;
            }
        }
        stretches.count = count;
        copy(&gather.operands, &stretches);
    }
}

/* The output must have elements. */
static void gather_all(struct kernel_call *call, struct gather *gather)
{
    const struct tensor *output = gather->operands.target;

    kernel_split(call, output->count / gather->width,
                 2 * gather->width * (int64_t)dtype_size(output->dtype), gather_range, gather);
}

static struct status *check_batch(const struct shape *params, const struct shape *indices,
                                  int64_t batch_dims, int64_t axis)
{
    if (axis >= params->rank)
        return invalid_argument("params must have more than %" PRId64 " dimensions, but is %s",
                                axis, SHAPE_STRING(params));
    if (batch_dims < 0 || batch_dims > MIN(indices->rank, axis))
        return invalid_argument("batch_dims is %" PRId64 ", which does not suit axis %" PRId64
                                " and indices of shape %s",
                                batch_dims, axis, SHAPE_STRING(indices));
    for (int i = 0; i < batch_dims; i++)
        if (params->dims[i] != indices->dims[i])
            return invalid_argument("params %s and indices %s differ in batch dimension %d",
                                    SHAPE_STRING(params), SHAPE_STRING(indices), i);
    return NULL;
}

static struct status *gather_along(struct kernel_call *call, const struct tensor *params,
                                   int64_t batch_dims, int64_t axis)
{
    const struct shape *from = &params->shape, *indices = &call->inputs[1]->shape;
    struct shape shape = {.rank = 0};
    struct tensor *output;
    int64_t *rows;

    TRY(check_batch(from, indices, batch_dims, axis));
    TRY(shape_append_range(&shape, from, 0, axis));
    TRY(shape_append_range(&shape, indices, batch_dims, indices->rank));
    TRY(shape_append_range(&shape, from, axis + 1, from->rank));
    TRY(kernel_output(call, 0, &shape, &output));
    if (!output->count)
        return NULL;
    TRY(kernel_input_indices(call, 1, "indices", from->dims[axis], &rows));

    struct gather gather = {
        .operands = {output, params},
        .rows = rows,
        .picks = shape_product(indices, batch_dims, indices->rank),
        .block_rows = from->dims[axis],
        .batch_blocks = shape_product(from, batch_dims, axis),
        .width = shape_product(from, axis + 1, from->rank),
    };
    gather_all(call, &gather);
    return NULL;
}

static struct status *prepare_batch_dims(struct kernel_setup *setup)
{
    *(int64_t *)setup->state = kernel_attr_int(setup, "batch_dims");
    return NULL;
}

static struct status *run_gather(struct kernel_call *call)
{
    return gather_along(call, call->inputs[0], 0, 0);
}

static struct status *run_gather_v2(struct kernel_call *call)
{
    int64_t batch_dims = *(const int64_t *)call->state, given_axis;
    int axis;

    TRY(kernel_input_integer(call, 2, "axis", &given_axis));
    TRY(shape_axis(call->inputs[0]->shape.rank, given_axis, &axis));
    if (batch_dims < 0)
        batch_dims += call->inputs[1]->shape.rank;
    return gather_along(call, call->inputs[0], batch_dims, axis);
}

static struct status *gather_variable(struct kernel_call *call, struct variable *variable)
{
    int64_t batch_dims = *(const int64_t *)call->state;

    return gather_along(call, variable->value, batch_dims, batch_dims);
}

static struct status *run_resource_gather(struct kernel_call *call)
{
    return look_at_variable(call, call->output_types[0], gather_variable);
}

static struct status *gather_slices(struct kernel_call *call, const struct tensor *params)
{
    const struct coordinate_policy *policy = call->state;
    const struct tensor *indices = call->inputs[1];
    const struct shape *from = &params->shape;
    int last = indices->shape.rank - 1;
    struct shape shape = {.rank = 0};
    struct tensor *output;
    int64_t *rows;

    if (from->rank < 1 || last < 0 || indices->shape.dims[last] > from->rank)
        return invalid_argument("indices of shape %s cannot index params of shape %s",
                                SHAPE_STRING(&indices->shape), SHAPE_STRING(from));

    int depth = (int)indices->shape.dims[last];
    int64_t picks = shape_product(&indices->shape, 0, last);
    TRY(shape_append_range(&shape, &indices->shape, 0, last));
    TRY(shape_append_range(&shape, from, depth, from->rank));
    TRY(kernel_output(call, 0, &shape, &output));
    if (!picks)
        return NULL;
    if (!params->count)
        return invalid_argument("there are entries to gather, but params is empty: it has shape %s",
                                SHAPE_STRING(from));
    TRY(coordinates_to_rows(call, indices, picks, depth, from, &rows));
    if (policy->ignore_bad)
        elements_zero(output->dtype, output->data, output->count);

    struct gather gather = {
        .operands = {output, params},
        .rows = rows,
        .picks = picks,
        .batch_blocks = 1,
        .width = shape_product(from, depth, from->rank),
    };
    gather_all(call, &gather);
    return NULL;
}

static struct status *run_gather_nd(struct kernel_call *call)
{
    return gather_slices(call, call->inputs[0]);
}

static struct status *gather_variable_slices(struct kernel_call *call, struct variable *variable)
{
    return gather_slices(call, variable->value);
}

static struct status *run_resource_gather_nd(struct kernel_call *call)
{
    return look_at_variable(call, call->output_types[0], gather_variable_slices);
}

#define INDICES .types = {{"Tindices", DTYPES_INDEX | DT_BIT(DT_INT16)}}

static const struct kernel kernels[] = {
    {"Gather", run_gather, INDICES},
    {"GatherV2", run_gather_v2, prepare_batch_dims, sizeof(int64_t), INDICES},
    {"ResourceGather", run_resource_gather, prepare_batch_dims, sizeof(int64_t), INDICES},
    {"GatherNd", run_gather_nd, prepare_coordinate_policy, sizeof(struct coordinate_policy),
     INDICES},
    {"ResourceGatherNd", run_resource_gather_nd, prepare_coordinate_policy,
     sizeof(struct coordinate_policy), INDICES},
};

const struct kernel_family gather_kernels = KERNEL_FAMILY("Gather and scatter", kernels);
