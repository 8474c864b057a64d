/* Finding features in serialized Example and SequenceExample messages, and reading their values.
 * Everything is borrowed from the call's inputs or scratch, so only its thread may use these. */
#pragma once

#include "exec/kernel.h"

/* The numbers of the messages' fields. An Example has only the first. */
enum section {
    SECTION_CONTEXT = 1,
    SECTION_LISTS = 2
};

enum layout {
    LAYOUT_SPARSE,
    LAYOUT_DENSE,
    LAYOUT_RAGGED,
    LAYOUT_COUNT
};

struct batch {
    const struct tensor *serialized; /* a scalar gives outputs without a batch dimension */
    const struct tensor *names;      /* for errors: one for each example, or NULL */
    bool of_sequences;
};

/* A feature that the node asks for. */
struct feature {
    enum section section;
    enum layout layout;
    enum dtype dtype;
    const struct shape *shape; /* if dense; an unknown first dimension is padded */
    size_t output, stride;     /* its first output, and how far apart its others are */
    bool has_lengths;          /* a dense list's second output */

    struct span key;
    const struct tensor *fallback; /* of a dense feature in the context; empty if it is required */
    bool may_be_missing;           /* of a dense list */
    struct span *found;            /* its message in each example; NULL data where it has none */
};

/* One Feature message that has been checked. */
struct cell {
    struct span list;
    int64_t count;
};

/* All of one feature: example i has the cells from starts[i] up to starts[i + 1], which is exactly
 * one in the context. */
struct cells {
    struct cell *items;
    int64_t *starts;
    int64_t count, value_count;
    int64_t most_steps, most_values; /* in an example, and in a cell */
};

/* Sets `found` in each feature. */
MUST_USE struct status *features_find(struct kernel_call *call, const struct batch *batch,
                                      struct feature *features, size_t count);

MUST_USE struct status *feature_read_cells(struct kernel_call *call, const struct batch *batch,
                                           const struct feature *feature, struct cells *cells);

/* Stores the cell's values from element `at` on. The tensor has the feature's dtype, and room. */
MUST_USE struct status *cell_copy(const struct cell *cell, struct tensor *to, int64_t at);

static inline struct span example_name(const struct batch *batch, int64_t example)
{
    return batch->names ? tensor_string(batch->names, example) : span_of("<unknown>");
}
