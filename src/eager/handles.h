/* The tensors that an eager client keeps on this task. The client counts the references to each,
 * and releases it once. Any thread may call these. */
#pragma once

#include "base/catalog.h"
#include "tensor/tensor.h"

/* An output of an operation. The client numbers its operations across all tasks. */
struct handle_id {
    int64_t operation, output;
};

struct handle_table {
    struct catalog tensors;
    struct catalog packs;   /* of struct pack */
    struct catalog foreign; /* other tasks' resources, which the client releases here too */
};

void handles_init(struct handle_table *table);
void handles_done(struct handle_table *table);

/* These take a reference of their own. */
MUST_USE struct status *handles_add(struct handle_table *table, struct handle_id id,
                                    const struct tensor *tensor);
MUST_USE struct status *handles_add_foreign(struct handle_table *table, struct handle_id id);

/* A new reference to a tensor that is not a pack. */
MUST_USE struct status *handles_find(struct handle_table *table, struct handle_id id,
                                     struct tensor **tensor);
MUST_USE struct status *handles_release(struct handle_table *table, struct handle_id id);

size_t handles_count(struct handle_table *table);

/* Of the tensors alone: a variable is not counted with its handle. */
size_t handles_bytes(struct handle_table *table);
