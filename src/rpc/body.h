/* Between gRPC's byte buffers and the wire module's readers and writers. For this folder. */
#pragma once

#include <grpc/grpc.h>

#include "base/wire.h"

/* A message that has arrived. It starts zeroed and must not be moved. */
struct body {
    grpc_byte_buffer *buffer; /* gRPC fills this in */
    struct wire_reader reader;
    struct span *pieces, few_pieces[4];
    struct buffer inflated;
    struct shared_body *shared; /* has taken `buffer` over */
};

size_t body_size(const struct body *body);

/* Sets `reader`, inflating the message if it came compressed. */
MUST_USE struct status *body_open(struct body *body, size_t max_size);
void body_done(struct body *body);

/* Of an open body: lends a counted object that keeps its bytes, though not the reader, after
 * body_done. NULL if that cannot be. */
const void *body_share(struct body *body);

/* Of an open body: the same message, for sending. */
grpc_byte_buffer *body_copy(const struct body *body);

/* Empties `writer`, which may be NULL. The buffer refers to its attachments without a copy. */
MUST_USE struct status *body_from_writer(struct wire_writer *writer, grpc_byte_buffer **buffer);
