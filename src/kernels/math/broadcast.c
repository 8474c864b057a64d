#include "kernels/math/broadcast.h"

#include <assert.h>

static int64_t dim_from_end(const struct shape *shape, int distance)
{
    return distance <= shape->rank ? shape->dims[shape->rank - distance] : 1;
}

bool broadcast_with(struct shape *shape, const struct shape *other)
{
    int rank = MAX(shape->rank, other->rank);

    for (int distance = 1; distance <= rank; distance++) {
        int64_t ours = dim_from_end(shape, distance), theirs = dim_from_end(other, distance);

        if (ours != theirs && ours != 1 && theirs != 1)
            return false;
        shape->dims[rank - distance] = ours == 1 ? theirs : ours;
    }
    shape->rank = rank;
    return true;
}

bool broadcasts_to(const struct shape *from, const struct shape *to)
{
    struct shape both = *to;

    return broadcast_with(&both, from) && shape_equal(&both, to);
}

void broadcast_walk(struct walk *walk, const struct shape *result,
                    const struct shape *const operands[], size_t count)
{
    int64_t strides[WALK_OPERANDS] = {1, 1, 1};

    assert(count <= WALK_OPERANDS);
    walk_init(walk);
    for (int distance = 1; distance <= result->rank; distance++) {
        struct walk_axis axis = {.length = dim_from_end(result, distance)};

        for (size_t i = 0; i < count; i++) {
            int64_t dim = dim_from_end(operands[i], distance);

            axis.strides[i] = dim == 1 ? 0 : strides[i];
            strides[i] *= dim;
        }
        walk_extend(walk, axis);
    }
}
