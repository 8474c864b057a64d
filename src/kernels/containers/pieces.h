/* Sequences of tensors, and cutting a tensor into one or joining one into a tensor: what stacks,
 * tensor arrays, lists and queues have in common. Nothing here takes locks. */
#pragma once

#include "exec/kernel.h"
#include "resource/image_records.h"

/* Starts zeroed and counts against the memory limit. An item is a reference, or NULL. */
struct pieces {
    struct tensor **items;
    int64_t count, capacity;
};

/* Releases the items past `count`, or adds NULL ones. Shrinking cannot fail. */
MUST_USE struct status *pieces_resize(struct pieces *pieces, int64_t count);
MUST_USE struct status *pieces_append(struct pieces *pieces, const struct tensor *tensor);
void pieces_done(struct pieces *pieces);

/* In an image. The second appends pieces of `dtype`, unless that is DT_INVALID. */
void pieces_put(struct image_writer *writer, const struct pieces *pieces);
MUST_USE struct status *pieces_get(struct image_reader *reader, enum dtype dtype, bool may_be_unset,
                                   struct pieces *pieces);

/* Removes the last item and returns its reference. */
static inline struct tensor *pieces_pop(struct pieces *pieces)
{
    return pieces->items[--pieces->count];
}

/* Makes an array from bulk_alloc hold at least `needed` items, at least doubling it if it grows. */
MUST_USE struct status *array_reserve(void *array, int64_t *capacity, int64_t needed, size_t size);

/* An empty tensor can have any number of rows: this refuses at once what would fail at length. */
MUST_USE struct status *check_room_for_tensors(int64_t count);

/* The shape without its first dimension. An unknown rank stays so, and a scalar is an error. */
MUST_USE struct status *shape_of_row(const struct shape *shape, struct shape *row);

/* Adds to a partial shape what another one knows. They must be compatible. */
MUST_USE struct status *shape_merge(struct shape *partial, const struct shape *other);

/* A reference to `tensor` if the caller's is the only one, and otherwise a copy. So what the caller
 * keeps is not changed through a reference variable. */
MUST_USE struct status *tensor_take(const struct tensor *tensor, struct tensor **taken);

MUST_USE struct status *tensor_copy_row(const struct tensor *tensor, int64_t row,
                                        struct tensor **copy);

/* These return `count` NULL pieces, an input's rows, or its runs of rows whose lengths are another
 * input. The call owns the sequence. */
MUST_USE struct status *kernel_pieces(struct kernel_call *call, int64_t count,
                                      struct pieces **pieces);
MUST_USE struct status *cut_into_rows(struct kernel_call *call, size_t input, struct pieces **rows);
MUST_USE struct status *cut_by_lengths(struct kernel_call *call, size_t input, size_t lengths_input,
                                       struct pieces **runs);

/* The one shape that `partial` and every piece agree on. */
MUST_USE struct status *pieces_common_shape(const struct pieces *pieces, struct shape *partial);

/* Outputs the pieces as the rows of one tensor. A NULL piece is zeros. */
MUST_USE struct status *output_stacked(struct kernel_call *call, const struct pieces *pieces,
                                       struct shape partial);

/* Outputs the pieces joined along their first dimension, and then their lengths. A NULL piece is
 * zeros, and `lengths`, with room for all, must give its length. */
MUST_USE struct status *output_concatenated(struct kernel_call *call, const struct pieces *pieces,
                                            struct shape partial_row, int64_t *lengths);
