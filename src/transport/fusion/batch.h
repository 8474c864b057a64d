/* The messages of Transfer.Pull (proto/transfer.proto), written and read without copying a large
 * tensor. Any thread may call these. */
#pragma once

#include "tensor/tensor.h"

/* A message leaves when it has grown to this. */
#define BATCH_MAX (256 * KIB)

/* An answer of this size has a message to itself, which is read only as memory allows. */
#define LARGE_ANSWER (64 * KIB)

struct answer {
    uint64_t number;
    struct status *status;
    struct tensor *tensor; /* with neither, the tensor is dead */
};

void batch_add_key(struct wire_writer *request, int64_t step_id, struct span key);

/* Writes the fields of an Answer. A tensor that cannot be sent becomes an error for its key. */
void answer_encode(struct wire_writer *encoded, const struct answer *answer);

/* The size of the Answer if it is a small tensor of numbers, and otherwise 0. Such an answer can be
 * added without being encoded first. */
size_t answer_plain_size(const struct answer *answer);
void batch_add_plain_answer(struct wire_writer *response, const struct answer *answer, size_t size);

/* Empties `encoded`. */
void batch_add_answer(struct wire_writer *response, struct wire_writer *encoded);
void batch_announce(struct wire_writer *response, size_t next_size);

/* Passes each answer to `take`, which owns its status and tensor, and stops at a failure. A tensor
 * that cannot be read, as for lack of memory, becomes an error for its key. */
MUST_USE struct status *batch_read(struct wire_reader response,
                                   struct status *(*take)(void *context, struct answer answer),
                                   void *context, size_t *next_size);
