/* A ragged tensor is a tensor of values under levels of row splits, each of which groups the rows
 * of the next. Only the thread that runs the call may use these, and the call owns the copies. */
#pragma once

#include "exec/kernel.h"

/* Anything but handles and variants, so that no variant nests in another. */
#define DTYPES_RAGGED (~(DT_BIT(DT_RESOURCE) | DT_BIT(DT_VARIANT)))

/* A checked copy: row i holds the items from at[i] up to at[i + 1]. */
struct splits {
    int64_t rows;
    int64_t *at;
};

enum splits_cover {
    SPLITS_COVER_ALL,  /* from the first item to the last */
    SPLITS_COVER_SOME, /* any range of the items */
};

/* `items` is SHAPE_UNKNOWN if there may be any number. */
MUST_USE struct status *splits_read(struct kernel_call *call, const struct tensor *tensor,
                                    int64_t items, enum splits_cover cover, struct splits *splits);

/* `parts` are `rank` levels of splits, outermost first, and then the values. */
MUST_USE struct status *splits_read_nested(struct kernel_call *call, struct tensor *const *parts,
                                           size_t rank, enum splits_cover cover,
                                           struct splits **levels);

int64_t splits_longest_row(const struct splits *splits);

/* Makes the first shape->rank - 1 outputs the splits that say what the shape says. */
MUST_USE struct status *output_uniform_splits(struct kernel_call *call, const struct shape *shape);

/* Consecutive rows of a ragged tensor, which is borrowed. */
struct stretch {
    const struct splits *levels;
    const struct tensor *values;
    int64_t begin, end;
};

/* Turns the stretch into that of its rows' items, one level down. */
static inline void stretch_descend(struct stretch *stretch)
{
    stretch->begin = stretch->levels->at[stretch->begin];
    stretch->end = stretch->levels->at[stretch->end];
    stretch->levels++;
}

/* Joins stretches that have `rank` levels left, and uses them up. Their values have the dtype of
 * `model` and its shape past the first dimension. Stores references in the rank + 1 empty `parts`,
 * even if it then fails. */
MUST_USE struct status *stretches_join(struct stretch *stretches, int64_t count, size_t rank,
                                       enum dtype splits_dtype, const struct tensor *model,
                                       struct tensor **parts);
