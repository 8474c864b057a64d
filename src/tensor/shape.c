#include "tensor/shape.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct status *shape_append(struct shape *shape, int64_t dim)
{
    if (shape->rank == SHAPE_MAX_RANK)
        return invalid_argument("a shape has more than %d dimensions", SHAPE_MAX_RANK);
    shape->dims[shape->rank++] = dim;
    return NULL;
}

struct status *shape_append_range(struct shape *shape, const struct shape *from, int begin, int end)
{
    for (int i = begin; i < end; i++)
        TRY(shape_append(shape, from->dims[i]));
    return NULL;
}

struct status *shape_count(const struct shape *shape, int64_t *count)
{
    /* Zeros are left out of the product, so that kernels may multiply any of the dimensions, and
     * those by an element's size, even in an empty tensor. */
    int64_t product = 1;
    bool empty = false;

    if (shape->rank < 0)
        return invalid_argument("a tensor's rank must be known");
    for (int i = 0; i < shape->rank; i++) {
        if (shape->dims[i] < 0)
            return invalid_argument("shape %s has a negative dimension", SHAPE_STRING(shape));
        empty |= shape->dims[i] == 0;
        if (__builtin_mul_overflow(product, MAX(shape->dims[i], 1), &product) ||
            product > INT64_MAX / 16)
            return invalid_argument("shape %s has too many elements", SHAPE_STRING(shape));
    }
    *count = empty ? 0 : product;
    return NULL;
}

int64_t shape_product(const struct shape *shape, int begin, int end)
{
    int64_t product = 1;

    for (int i = begin; i < end; i++)
        product *= shape->dims[i];
    return product;
}

bool shape_equal(const struct shape *a, const struct shape *b)
{
    return a->rank == b->rank &&
           (a->rank <= 0 || memcmp(a->dims, b->dims, (size_t)a->rank * sizeof a->dims[0]) == 0);
}

bool shape_is_known(const struct shape *partial)
{
    for (int i = 0; i < partial->rank; i++)
        if (partial->dims[i] < 0)
            return false;
    return partial->rank >= 0;
}

bool shape_is_compatible(const struct shape *a, const struct shape *b)
{
    if (a->rank != b->rank)
        return a->rank < 0 || b->rank < 0;
    for (int i = 0; i < a->rank; i++)
        if (a->dims[i] >= 0 && b->dims[i] >= 0 && a->dims[i] != b->dims[i])
            return false;
    return true;
}

struct status *shape_axis(int rank, int64_t given, int *axis)
{
    if (given < -rank || given >= rank)
        return invalid_argument("axis %" PRId64 " is out of range [%d, %d)", given, -rank, rank);
    *axis = (int)(given < 0 ? given + rank : given);
    return NULL;
}

static struct shape_text format_dims(const struct shape *shape, bool is_partial)
{
    struct shape_text text = {"<unknown>"};
    const size_t room = sizeof text.string - sizeof ",-9223372036854775808,...]";
    size_t size = 1;
    int i;

    if (shape->rank < 0)
        return text;
    text.string[0] = '[';
    for (i = 0; i < shape->rank && size < room; i++)
        size += (size_t)(is_partial && shape->dims[i] == SHAPE_UNKNOWN
                             ? snprintf(text.string + size, sizeof text.string - size, "%s?",
                                        i ? "," : "")
                             : snprintf(text.string + size, sizeof text.string - size, "%s%" PRId64,
                                        i ? "," : "", shape->dims[i]));
    snprintf(text.string + size, sizeof text.string - size, "%s]", i < shape->rank ? ",..." : "");
    return text;
}

struct shape_text shape_format(const struct shape *shape)
{
    return format_dims(shape, false);
}

struct shape_text shape_format_partial(const struct shape *shape)
{
    return format_dims(shape, true);
}

struct shape_text shape_format_position(const struct shape *shape, int64_t index)
{
    struct shape position = {.rank = shape->rank};

    for (int axis = shape->rank; axis--; index /= shape->dims[axis])
        position.dims[axis] = index % shape->dims[axis];
    return shape->rank ? shape_format(&position) : (struct shape_text){""};
}
