/* Buffers, the runs of elements that members fetch from each other with RecvBuf: their keys, and
 * the reply that carries them. Nothing here takes locks. */
#pragma once

#include "base/arena.h"
#include "base/wire.h"
#include "tensor/tensor.h"

/* Buffers wait in a step's rendezvous, so the step's abort, the response cache and the list of
 * waits all cover them. This is the key there of the buffer that RecvBuf calls `name`. */
MUST_USE struct status *chunk_key(struct arena *arena, const char *sender, uint64_t incarnation,
                                  const char *receiver, const char *name, struct span *key);

/* The transport_options with which a daemon asks for a buffer in one piece. Pieces only spare
 * TensorFlow's protobuf library a large string. Stock tasks ignore this. */
#define CHUNK_IN_ONE_PIECE "\x0a\x15tensorworker/OnePiece"

/* A RecvBufResponse that points into `buffer`, in pieces of at most `max_chunk` bytes. */
void chunk_reply_encode(struct wire_writer *writer, const struct tensor *buffer, size_t max_chunk,
                        bool require_ack);

/* A position in the bytes of a RecvBufResponse's buffer. It borrows the reply. */
struct chunk_reader {
    size_t size;
    bool require_ack;
    struct wire_reader piece, following;
};

MUST_USE struct status *chunk_reader_open(struct wire_reader reply, struct chunk_reader *reader);

/* All reads together must not exceed reader->size. */
void chunk_read(struct chunk_reader *reader, void *destination, size_t size);
