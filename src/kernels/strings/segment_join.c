/* Joining the strings of each segment, in the order in which they come. */
#include <inttypes.h>

#include "kernels/registry.h"
#include "kernels/strings/output.h"

#define NO_ROW (-1)

struct segments {
    const struct tensor *strings;
    struct span separator;
    int64_t width;
    int64_t *first, *next; /* a list of rows for each segment */
};

/* As in TensorFlow, no separator follows the empty strings that a segment starts with. */
static struct status *join_segment(const void *context, int64_t index, struct buffer *text)
{
    const struct segments *s = context;

    for (int64_t row = s->first[index / s->width]; row != NO_ROW; row = s->next[row]) {
        if (text->size)
            text_append_span(text, s->separator);
        text_append_span(text, tensor_string(s->strings, row * s->width + index % s->width));
    }
    return NULL;
}

static struct status *prepare_join(struct kernel_setup *setup)
{
    *(struct span *)setup->state = kernel_attr_string(setup, "separator");
    return NULL;
}

static struct status *check_ids(const struct shape *ids, const struct shape *strings)
{
    if (!ids->rank)
        return invalid_argument("segment_ids cannot have rank 0");
    if (ids->rank > strings->rank)
        return status_new(STATUS_OUT_OF_RANGE, "segment_ids has rank %d, but the input only %d",
                          ids->rank, strings->rank);
    if (memcmp(ids->dims, strings->dims, ids->rank * sizeof *ids->dims) != 0)
        return invalid_argument("the input's shape %s must start with that of segment_ids, %s",
                                SHAPE_STRING(strings), SHAPE_STRING(ids));
    return NULL;
}

static struct status *run_join(struct kernel_call *call)
{
    struct segments s = {call->inputs[0], *(const struct span *)call->state};
    const struct tensor *given = call->inputs[1];
    const struct shape *from = &s.strings->shape;
    struct shape shape = {.rank = 1};
    int64_t count, *ids;

    TRY(kernel_check_rank(call, 2, 0, "num_segments"));
    TRY(kernel_input_integer(call, 2, "num_segments", &count));
    if (count < 0)
        return invalid_argument("num_segments must be non-negative, not %" PRId64, count);
    TRY(check_ids(&given->shape, from));
    TRY(kernel_input_indices(call, 1, "segment_ids", count, &ids));
    shape.dims[0] = count;
    TRY(shape_append_range(&shape, from, given->shape.rank, from->rank));
    if (!s.strings->count)
        return tensor_zeros(DT_STRING, &shape, &call->outputs[0]);

    s.width = s.strings->count / given->count;
    TRY(kernel_scratch(call, count, sizeof *s.first, &s.first));
    TRY(kernel_scratch(call, given->count, sizeof *s.next, &s.next));
    for (int64_t i = 0; i < count; i++)
        s.first[i] = NO_ROW;
    for (int64_t row = given->count; row-- > 0;) {
        s.next[row] = s.first[ids[row]];
        s.first[ids[row]] = row;
    }
    return output_strings(call, 0, &shape, join_segment, &s);
}

static const struct kernel kernels[] = {
    {"UnsortedSegmentJoin", run_join, prepare_join, sizeof(struct span),
     .types = {{"Tindices", DTYPES_INDEX}, {"Tnumsegments", DTYPES_INDEX}}},
};

const struct kernel_family segment_join_kernels = KERNEL_FAMILY("Strings", kernels);
