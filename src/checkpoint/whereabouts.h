/* Where a deferred tensor is in a checkpoint, so that another process can read it from there. Any
 * thread may call these. */
#pragma once

#include "storage/storage.h"
#include "tensor/tensor.h"

struct whereabouts {
    char path[PATH_MAX]; /* empty if the file has been deleted */
    uint64_t offset;
    uint32_t checksum;
    bool was_checked;
};

/* False unless it is a tensor of numbers that lies in one piece in a file. */
bool whereabouts_of(const struct tensor *tensor, struct whereabouts *where);

/* Gives such a tensor. If the file has changed, it is reading it that fails. */
MUST_USE struct status *whereabouts_open(const struct whereabouts *where,
                                         const struct storage *storage, enum dtype dtype,
                                         const struct shape *shape, struct tensor **tensor);
