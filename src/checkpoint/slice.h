/* A box within a tensor: one part of a partitioned variable. Slices are plain values. */
#pragma once

#include "base/wire.h"
#include "tensor/shape.h"

struct slice {
    struct shape whole, shape;
    int64_t start[SHAPE_MAX_RANK];
    uint32_t open_axes; /* a bit for each axis that was given as "-": it shows in the slice's key */
};

void slice_of_whole(const struct shape *whole, struct slice *slice);

/* Reads the whole shape and then "start,length" or "-" for each axis: "301 6 201,100:-". */
MUST_USE struct status *slice_parse(struct span text, struct slice *slice);

/* A TensorSliceProto. Decoding returns false unless it lies within `whole`. */
void slice_encode(struct wire_writer *writer, uint32_t number, const struct slice *slice);
MUST_USE bool slice_decode(struct wire_reader message, const struct shape *whole,
                           struct slice *slice);

/* Appends the key under which an index lists this slice of the tensor `name`. */
void slice_key(struct buffer *key, struct span name, const struct slice *slice);

/* Returns false if the two, which are of one tensor, have no element in common. */
bool slice_intersect(const struct slice *a, const struct slice *b, struct slice *common);

/* The sum of random weights, one for each element of the tensor, over the slice. So slices cover
 * another without gap or overlap just when their weights add up to its own, barring a fluke. */
uint64_t slice_weight(const struct slice *slice);

/* Visits, in order, the runs of elements that are adjacent in both of two slices. */
struct slice_walk {
    const struct slice *source, *target, *common;
    int outer_rank;
    int64_t runs, next_run;
    int64_t length;   /* of every run */
    int64_t from, to; /* where this one starts in the source and in the target */
};

struct slice_walk slice_walk_start(const struct slice *source, const struct slice *target,
                                   const struct slice *common);
bool slice_walk_next(struct slice_walk *walk);
