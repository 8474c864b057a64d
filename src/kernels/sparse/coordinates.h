/* The indices of the *Nd ops: tuples that each pick one slice of a tensor. */
#pragma once

#include "exec/kernel.h"

struct coordinate_policy {
    bool ignore_bad;
};

/* A `prepare` function, for a kernel whose state is a struct coordinate_policy. */
MUST_USE struct status *prepare_coordinate_policy(struct kernel_setup *setup);

/* Reads `indices` as `count` tuples of `depth` coordinates in `shape`, and turns each into the
 * number of its slice. One that is out of range is an error, or -1 if the call's state says to
 * ignore it. The array goes with the call. */
MUST_USE struct status *coordinates_to_rows(struct kernel_call *call, const struct tensor *indices,
                                            int64_t count, int depth, const struct shape *shape,
                                            int64_t **rows);
