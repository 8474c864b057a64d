/* Shapes are plain values. Only the first `rank` dimensions mean anything. */
#pragma once

#include "base/status.h"

#define SHAPE_MAX_RANK 32

/* In a partial shape, such as an attribute, the rank or any dimension may be unknown. */
#define SHAPE_UNKNOWN (-1)

struct shape {
    int rank;
    int64_t dims[SHAPE_MAX_RANK];
};

/* Pointers to shapes that last for the enclosing block. */
#define SHAPE_SCALAR (&(const struct shape){.rank = 0})
#define SHAPE_OF(...)                                                                              \
    (&(const struct shape){.rank = ARRAY_SIZE(((int64_t[]){__VA_ARGS__})), .dims = {__VA_ARGS__}})

/* These fail past SHAPE_MAX_RANK. The second appends from->dims[begin..end). */
MUST_USE struct status *shape_append(struct shape *shape, int64_t dim);
MUST_USE struct status *shape_append_range(struct shape *shape, const struct shape *from, int begin,
                                           int end);

/* Checks that no dimension is negative and that no product of them overflows. */
MUST_USE struct status *shape_count(const struct shape *shape, int64_t *count);

/* The product of dims[begin..end), for a shape that passed shape_count, as every tensor's has. */
int64_t shape_product(const struct shape *shape, int begin, int end);

bool shape_equal(const struct shape *a, const struct shape *b);
bool shape_is_known(const struct shape *partial);
bool shape_is_compatible(const struct shape *a, const struct shape *b);

/* Turns an axis in [-rank, rank) into one in [0, rank). */
MUST_USE struct status *shape_axis(int rank, int64_t given, int *axis);

struct shape_text {
    char string[256];
};

struct shape_text shape_format(const struct shape *shape);

/* "[2,3]", as an argument to printf. */
#define SHAPE_STRING(shape) (shape_format(shape).string)

/* With "?" for an unknown dimension. */
struct shape_text shape_format_partial(const struct shape *shape);
#define PARTIAL_SHAPE_STRING(shape) (shape_format_partial(shape).string)

/* The subscript of an element that the shape has: "[0,2]", or nothing for a scalar. */
struct shape_text shape_format_position(const struct shape *shape, int64_t index);
#define POSITION_STRING(shape, index) (shape_format_position(shape, index).string)
