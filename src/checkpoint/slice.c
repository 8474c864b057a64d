#include "checkpoint/slice.h"

#include "base/hash.h"

enum {
    SLICE_EXTENT = 1,
    EXTENT_START = 1,
    EXTENT_LENGTH = 2
};

void slice_of_whole(const struct shape *whole, struct slice *slice)
{
    *slice = (struct slice){.whole = *whole, .shape = *whole, .open_axes = UINT32_MAX};
}

static bool is_open(const struct slice *slice, int axis)
{
    return slice->open_axes >> axis & 1;
}

static bool set_extent(struct slice *slice, int axis, uint64_t start, uint64_t length)
{
    uint64_t limit = (uint64_t)slice->whole.dims[axis];

    if (start > limit || length > limit - start)
        return false;
    slice->start[axis] = (int64_t)start;
    slice->shape.dims[axis] = (int64_t)length;
    slice->open_axes &= ~(UINT32_C(1) << axis);
    return true;
}

/* INTERNAL is TensorFlow's code for this. */
static struct status *misfit(const struct slice *slice)
{
    return status_new(STATUS_INTERNAL, "it needs one extent within each axis of shape %s",
                      SHAPE_STRING(&slice->whole));
}

static struct status *parse_extent(struct span text, struct slice *slice, int axis)
{
    uint64_t start, length;

    if (span_equal(text, span_of("-")))
        return NULL;
    if (!text.size)
        return misfit(slice);
    if (!span_to_unsigned(span_take_until(&text, ','), 10, &start) ||
        !span_to_unsigned(text, 10, &length) || !length)
        return invalid_argument("an extent is \"-\" or \"start,length\", with a length above zero");
    return set_extent(slice, axis, start, length) ? NULL : misfit(slice);
}

static struct status *parse(struct span rest, struct slice *slice)
{
    struct shape whole = {.rank = 0};
    int64_t count;

    while (memchr(rest.data, ' ', rest.size)) {
        uint64_t dim;

        if (!span_to_unsigned(span_take_until(&rest, ' '), 10, &dim))
            return invalid_argument("a dimension is not a number");
        TRY(shape_append(&whole, (int64_t)dim));
    }
    if (!whole.rank)
        return invalid_argument("it needs a shape and then extents");
    TRY(shape_count(&whole, &count));
    slice_of_whole(&whole, slice);
    for (int axis = 0; axis < whole.rank; axis++)
        TRY(parse_extent(span_take_until(&rest, ':'), slice, axis));
    return rest.size ? misfit(slice) : NULL;
}

struct status *slice_parse(struct span text, struct slice *slice)
{
    return status_prefix(parse(text, slice), "bad shape_and_slice \"%.*s\": ", SPAN_ARGS(text));
}

void slice_encode(struct wire_writer *writer, uint32_t number, const struct slice *slice)
{
    struct wire_writer extents = {0}, extent = {0};

    for (int axis = 0; axis < slice->whole.rank; axis++) {
        if (slice->start[axis])
            wire_write_varint_field(&extent, EXTENT_START, (uint64_t)slice->start[axis]);
        if (!is_open(slice, axis))
            wire_write_varint_field(&extent, EXTENT_LENGTH, (uint64_t)slice->shape.dims[axis]);
        wire_write_nested(&extents, SLICE_EXTENT, &extent);
    }
    wire_write_nested(writer, number, &extents);
}

static bool decode_extent(struct wire_reader message, struct slice *slice, int axis)
{
    uint64_t start = 0, length = UINT64_MAX;
    struct wire_field field;

    while (message.left) {
        if (!wire_read_field(&message, &field))
            return false;
        if (wire_field_is(&field, EXTENT_START, WIRE_VARINT))
            start = field.value;
        else if (wire_field_is(&field, EXTENT_LENGTH, WIRE_VARINT))
            length = field.value;
    }
    return length == UINT64_MAX ? start == 0 : set_extent(slice, axis, start, length);
}

bool slice_decode(struct wire_reader message, const struct shape *whole, struct slice *slice)
{
    struct wire_field field;
    int axis = 0;

    slice_of_whole(whole, slice);
    while (message.left) {
        if (!wire_read_field(&message, &field))
            return false;
        if (wire_field_is(&field, SLICE_EXTENT, WIRE_BYTES) &&
            (axis == whole->rank || !decode_extent(field.bytes, slice, axis++)))
            return false;
    }
    return axis == whole->rank;
}

/* Keys are in an encoding whose bytes sort as the values do. A number is as many one bits as it has
 * bytes, a zero bit, and then its own bits from the highest. */
static void append_ordered(struct buffer *key, int64_t number)
{
    unsigned char bytes[9] = {0};
    size_t size = 1;

    while (number >> (7 * size - 1))
        size++;
    for (size_t i = 0; i < size; i++) {
        bytes[size - 1 - i] |= (unsigned char)(i < 8 ? number >> 8 * i : 0);
        bytes[i / 8] |= 0x80 >> i % 8;
    }
    buffer_append(key, bytes, size);
}

void slice_key(struct buffer *key, struct span name, const struct slice *slice)
{
    buffer_append(key, "", 1);
    for (size_t i = 0; i < name.size; i++) {
        const unsigned char pair[] = {name.data[i], ~name.data[i]};

        buffer_append(key, pair, pair[0] == 0 || pair[1] == 0 ? 2 : 1);
    }
    /* The end of the name, and the rank after its length in bytes, which for 0 is 0. */
    bool has_rank = slice->whole.rank;
    buffer_append(key, (const char[]){0, 1, (char)has_rank, (char)slice->whole.rank}, 3 + has_rank);
    for (int axis = 0; axis < slice->whole.rank; axis++) {
        append_ordered(key, slice->start[axis]);
        if (is_open(slice, axis))
            buffer_append(key, "\x7f", 1); /* -1 */
        else
            append_ordered(key, slice->shape.dims[axis]);
    }
}

bool slice_intersect(const struct slice *a, const struct slice *b, struct slice *common)
{
    slice_of_whole(&a->whole, common);
    for (int axis = 0; axis < a->whole.rank; axis++) {
        int64_t start = MAX(a->start[axis], b->start[axis]);
        int64_t end =
            MIN(a->start[axis] + a->shape.dims[axis], b->start[axis] + b->shape.dims[axis]);

        if (end <= start)
            return false;
        set_extent(common, axis, (uint64_t)start, (uint64_t)(end - start));
    }
    return true;
}

/* Stands for the sum of the weights along one axis, up to a position. */
static uint64_t running_weight(int axis, int64_t position)
{
    return hash_bytes((const int64_t[]){axis, position}, 2 * sizeof position, hash_secret());
}

uint64_t slice_weight(const struct slice *slice)
{
    uint64_t weight = 1;

    for (int axis = 0; axis < slice->whole.rank; axis++)
        weight *= running_weight(axis, slice->start[axis] + slice->shape.dims[axis]) -
                  running_weight(axis, slice->start[axis]);
    return weight;
}

struct slice_walk slice_walk_start(const struct slice *source, const struct slice *target,
                                   const struct slice *common)
{
    int rank = common->shape.rank, outer = MAX(rank - 1, 0);

    while (outer > 0 && source->shape.dims[outer] == common->shape.dims[outer] &&
           target->shape.dims[outer] == common->shape.dims[outer])
        outer--;
    return (struct slice_walk){.source = source,
                               .target = target,
                               .common = common,
                               .outer_rank = outer,
                               .runs = shape_product(&common->shape, 0, outer),
                               .length = shape_product(&common->shape, outer, rank)};
}

static int64_t run_start(const struct slice_walk *walk, const struct slice *within)
{
    int64_t run = walk->next_run, offset = 0, stride = 1;

    for (int axis = within->shape.rank - 1; axis >= 0; axis--) {
        int64_t position = walk->common->start[axis] - within->start[axis];

        if (axis < walk->outer_rank) {
            position += run % walk->common->shape.dims[axis];
            run /= walk->common->shape.dims[axis];
        }
        offset += position * stride;
        stride *= within->shape.dims[axis];
    }
    return offset;
}

bool slice_walk_next(struct slice_walk *walk)
{
    if (walk->next_run == walk->runs)
        return false;
    walk->from = run_start(walk, walk->source);
    walk->to = run_start(walk, walk->target);
    walk->next_run++;
    return true;
}
