/* Copying between windows. Axes that run on from one another are merged; the last two that remain
 * form planes, and those are cut into tiles, which threads share out. */
#include "kernels/array/window.h"

#include <stdlib.h>

#define TILE_BYTES ((int64_t)(64 * KIB))

/* A transposition reads this many cache lines by turns, so they should all stay in the cache. */
#define TRANSPOSED_COLUMNS 32

/* Below this many bytes, a loop beats a call to memcpy. */
#define LONG_ROW_BYTES 32

/* An axis of both windows, with strides in bytes. */
struct shared_axis {
    int64_t length, to_stride, from_stride;
};

struct tile {
    char *to;
    const char *from;
    struct shared_axis rows, columns;
};

struct copy {
    enum dtype dtype;
    int64_t size; /* of an element */
    char *to;
    const char *from;
    int rank;
    struct shared_axis axes[2 * SHAPE_MAX_RANK];
    int64_t tile_rows, tile_columns;
};

/* Inlined with a constant size, so that each memcpy is one move. */
static inline void copy_each(struct tile tile, size_t size)
{
    for (int64_t row = 0; row < tile.rows.length; row++) {
        char *to = tile.to + row * tile.rows.to_stride;
        const char *from = tile.from + row * tile.rows.from_stride;

        for (int64_t i = 0; i < tile.columns.length; i++)
            memcpy(to + i * tile.columns.to_stride, from + i * tile.columns.from_stride, size);
    }
}

static void copy_by_size(struct tile tile, int64_t size)
{
    switch (size) {
    case 1:
        copy_each(tile, 1);
        break;
    case 2:
        copy_each(tile, 2);
        break;
    case 4:
        copy_each(tile, 4);
        break;
    case 8:
        copy_each(tile, 8);
        break;
    default:
        copy_each(tile, 16);
    }
}

static void copy_row(const struct copy *copy, char *to, const char *from, struct shared_axis axis)
{
    if (axis.to_stride == copy->size && axis.from_stride == copy->size)
        elements_copy(copy->dtype, to, from, axis.length);
    else if (axis.to_stride == copy->size && axis.from_stride == 0)
        elements_fill(copy->dtype, to, from, axis.length);
    else
        for (int64_t i = 0; i < axis.length; i++)
            elements_copy(copy->dtype, to + i * axis.to_stride, from + i * axis.from_stride, 1);
}

/* Whether elements_copy or elements_fill takes a whole row, and the row is worth the call. */
static bool is_long_run(struct shared_axis axis, int64_t size)
{
    if (axis.to_stride != size)
        return false;
    if (axis.from_stride == 0)
        return axis.length >= 256;
    return axis.from_stride == size && axis.length * size >= LONG_ROW_BYTES;
}

static void copy_tile(const struct copy *copy, struct tile tile)
{
    if (!dtype_is_boxed(copy->dtype) && !is_long_run(tile.columns, copy->size)) {
        copy_by_size(tile, copy->size);
        return;
    }
    for (int64_t row = 0; row < tile.rows.length; row++)
        copy_row(copy, tile.to + row * tile.rows.to_stride, tile.from + row * tile.rows.from_stride,
                 tile.columns);
}

/* Takes one axis's digit off a tile's number and moves the tile there. Returns its part of it. */
static struct shared_axis place(struct tile *tile, int64_t *number, struct shared_axis axis,
                                int64_t tile_length)
{
    int64_t tiles = DIVIDE_UP(axis.length, tile_length);
    int64_t begin = *number % tiles * tile_length;

    *number /= tiles;
    tile->to += begin * axis.to_stride;
    tile->from += begin * axis.from_stride;
    axis.length = MIN(tile_length, axis.length - begin);
    return axis;
}

static void copy_tiles(void *context, int64_t begin, int64_t end)
{
    const struct copy *copy = context;

    for (int64_t i = begin; i < end; i++) {
        struct tile tile = {.to = copy->to, .from = copy->from};
        int64_t number = i;

        tile.columns = place(&tile, &number, copy->axes[0], copy->tile_columns);
        tile.rows = place(&tile, &number, copy->axes[1], copy->tile_rows);
        for (int axis = 2; axis < copy->rank; axis++)
            place(&tile, &number, copy->axes[axis], 1);
        copy_tile(copy, tile);
    }
}

/* Lists the axes innermost first, at least two. False if there is nothing to copy. */
static bool merge_axes(struct copy *copy, const struct window *to, const struct window *from)
{
    struct shared_axis *inner = NULL;

    copy->rank = 0;
    for (int i = to->rank - 1; i >= 0; i--) {
        struct shared_axis axis = {to->axes[i].length, to->axes[i].stride * copy->size,
                                   from->axes[i].stride * copy->size};

        if (axis.length == 0)
            return false;
        if (axis.length == 1)
            continue;
        if (inner && axis.to_stride == inner->to_stride * inner->length &&
            axis.from_stride == inner->from_stride * inner->length) {
            inner->length *= axis.length;
        } else {
            inner = &copy->axes[copy->rank++];
            *inner = axis;
        }
    }
    while (copy->rank < 2)
        copy->axes[copy->rank++] = (struct shared_axis){.length = 1};
    return true;
}

/* In a transposition, makes rows of the axis along which the source is dense. */
static bool arrange_transposition(struct copy *copy)
{
    if (llabs(copy->axes[0].from_stride) <= copy->size)
        return false;
    for (int i = 1; i < copy->rank; i++) {
        struct shared_axis axis = copy->axes[i];

        if (axis.from_stride == copy->size) {
            copy->axes[i] = copy->axes[1];
            copy->axes[1] = axis;
            return true;
        }
    }
    return false;
}

void window_copy(const struct kernel_call *call, const struct window *to, const struct window *from)
{
    struct copy copy;

    copy.dtype = to->tensor->dtype;
    copy.size = (int64_t)dtype_size(copy.dtype);
    if (!merge_axes(&copy, to, from))
        return;
    copy.to = tensor_element(to->tensor, to->offset);
    copy.from = tensor_element(from->tensor, from->offset);

    int64_t tile_count = TILE_BYTES / copy.size;
    int64_t widest = arrange_transposition(&copy) ? TRANSPOSED_COLUMNS : tile_count;
    copy.tile_columns = MIN(copy.axes[0].length, widest);
    copy.tile_rows = MIN(copy.axes[1].length, tile_count / copy.tile_columns);

    int64_t tiles = DIVIDE_UP(copy.axes[0].length, copy.tile_columns) *
                    DIVIDE_UP(copy.axes[1].length, copy.tile_rows);
    for (int axis = 2; axis < copy.rank; axis++)
        tiles *= copy.axes[axis].length;
    kernel_split(call, tiles, copy.tile_rows * copy.tile_columns * copy.size, copy_tiles, &copy);
}
