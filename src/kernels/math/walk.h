/* Stepping through up to three strided arrays together, in runs along the innermost axis. A walk
 * is a plain value; once it is built, any number of threads may each move a cursor over it. */
#pragma once

#include "tensor/shape.h"

#define WALK_OPERANDS 3

struct walk_axis {
    int64_t length;
    int64_t strides[WALK_OPERANDS]; /* in elements; 0 where an operand repeats */
};

struct walk {
    int64_t count; /* of positions */
    int rank;
    struct walk_axis axes[SHAPE_MAX_RANK]; /* innermost first */
};

/* A walk of one position. */
void walk_init(struct walk *walk);

/* Repeats the walk along a further, outer axis, which is merged with the last where it can be.
 * The axes must be those of one valid shape. */
void walk_extend(struct walk *walk, struct walk_axis axis);

/* Stands at a run of `length` positions, along which operands advance by axes[0].strides. */
struct walk_cursor {
    int64_t position, length;
    int64_t offsets[WALK_OPERANDS];

    const struct walk *walk;
    int64_t end, indices[SHAPE_MAX_RANK];
};

/* Visits the positions [begin, end):
 *
 *     for (walk_start(&run, walk, begin, end); run.length; walk_advance(&run))
 */
void walk_start(struct walk_cursor *run, const struct walk *walk, int64_t begin, int64_t end);
void walk_advance(struct walk_cursor *run);
