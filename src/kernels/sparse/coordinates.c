#include "kernels/sparse/coordinates.h"

#include <inttypes.h>

struct status *prepare_coordinate_policy(struct kernel_setup *setup)
{
    struct coordinate_policy *policy = setup->state;

    if (!kernel_has_attr(setup, "bad_indices_policy"))
        return NULL;

    struct span name = kernel_attr_string(setup, "bad_indices_policy");
    policy->ignore_bad = span_equal(name, span_of("IGNORE"));
    if (name.size && !policy->ignore_bad && !span_equal(name, span_of("DEFAULT")) &&
        !span_equal(name, span_of("ERROR")))
        return invalid_argument("bad_indices_policy is \"%.*s\", not DEFAULT, ERROR or IGNORE",
                                SPAN_ARGS(name));
    return NULL;
}

static struct status *outside(const struct tensor *indices, int64_t index,
                              const struct shape *tuple, const struct shape *shape)
{
    struct shape tuples = indices->shape;

    /* A vector of indices can be so many tuples of one. */
    if (tuples.rank > 1 || tuples.dims[0] == tuple->rank)
        tuples.rank--;
    return invalid_argument("indices%s = %s does not index into shape %s",
                            POSITION_STRING(&tuples, index), SHAPE_STRING(tuple),
                            SHAPE_STRING(shape));
}

struct status *coordinates_to_rows(struct kernel_call *call, const struct tensor *indices,
                                   int64_t count, int depth, const struct shape *shape,
                                   int64_t **rows)
{
    const struct coordinate_policy *policy = call->state;
    struct shape tuple = {.rank = depth};
    int64_t *found;

    TRY(kernel_scratch(call, count, sizeof *found, &found));
    for (int64_t i = 0; i < count; i++) {
        bool inside = true;
        int64_t row = 0;

        for (int axis = 0; axis < depth; axis++) {
            int64_t coordinate = tuple.dims[axis] = tensor_integer(indices, i * depth + axis);

            inside &= coordinate >= 0 && coordinate < shape->dims[axis];
            row = row * shape->dims[axis] + coordinate;
        }
        if (!inside && !policy->ignore_bad)
            return outside(indices, i, &tuple, shape);
        found[i] = inside ? row : -1;
    }
    *rows = found;
    return NULL;
}
