#include "kernels/math/walk.h"

#include <assert.h>
#include <string.h>

void walk_init(struct walk *walk)
{
    walk->count = 1;
    walk->rank = 1;
    walk->axes[0] = (struct walk_axis){.length = 1};
}

static bool continues(const struct walk_axis *outer, const struct walk_axis *inner)
{
    for (int i = 0; i < WALK_OPERANDS; i++)
        if (outer->strides[i] != inner->strides[i] * inner->length)
            return false;
    return true;
}

void walk_extend(struct walk *walk, struct walk_axis axis)
{
    struct walk_axis *last = &walk->axes[walk->rank - 1];

    if (axis.length == 1)
        return;
    walk->count *= axis.length;
    if (last->length == 1) {
        *last = axis;
    } else if (continues(&axis, last)) {
        last->length *= axis.length;
    } else {
        assert(walk->rank < SHAPE_MAX_RANK);
        walk->axes[walk->rank++] = axis;
    }
}

static void move(struct walk_cursor *run, int axis, int64_t distance)
{
    run->indices[axis] += distance;
    for (int i = 0; i < WALK_OPERANDS; i++)
        run->offsets[i] += distance * run->walk->axes[axis].strides[i];
}

void walk_start(struct walk_cursor *run, const struct walk *walk, int64_t begin, int64_t end)
{
    run->walk = walk;
    run->position = begin;
    run->end = end;
    memset(run->offsets, 0, sizeof run->offsets);
    for (int axis = 0; axis < walk->rank; axis++) {
        run->indices[axis] = 0;
        if (begin) {
            move(run, axis, begin % walk->axes[axis].length);
            begin /= walk->axes[axis].length;
        }
    }
    run->length = MIN(walk->axes[0].length - run->indices[0], end - run->position);
}

void walk_advance(struct walk_cursor *run)
{
    const struct walk_axis *axes = run->walk->axes;
    int axis = 0;

    run->position += run->length;
    run->length = MIN(axes[0].length, run->end - run->position);
    if (!run->length)
        return;
    do {
        move(run, axis, -run->indices[axis]);
        axis++;
    } while (run->indices[axis] == axes[axis].length - 1);
    move(run, axis, 1);
}
