/* An object that is put together from parts, and that nobody sees until it is completed. Even a
 * small file is one, so that all of a checkpoint has arrived before any of it replaces another. One
 * thread at a time may use it, and it must not move. */
#pragma once

#include "storage/bucket/request.h"
#include "storage/file.h"

/* The limits of both stores. Only the last part may be smaller than the least. */
#define PART_COUNT_MAX 10000
#define PART_SIZE_MIN (5 * MIB)
#define PART_SIZE_MAX (5 * GIB)

struct multipart {
    const char *url; /* borrowed, as the store is */
    struct requests requests;
    struct buffer id; /* empty until it has begun, and once it has ended */
    char mark[17];    /* in the object's metadata */
    struct list parts;
    size_t count;
};

void multipart_init(struct multipart *multipart, struct store *store, const char *url);

/* Aborts it unless it was completed, so that the store frees the parts. Twice is harmless. */
void multipart_done(struct multipart *multipart);

/* The size of the next part of a stream whose length is not known. */
size_t multipart_stream_part_size(size_t parts_so_far);

/* The size of the parts in which an object is copied. */
size_t multipart_copy_part_size(size_t object_size);

/* Adds the first `size` bytes of a block from bulk_alloc, which it takes over even on failure. */
MUST_USE struct status *multipart_add(struct multipart *multipart, void *block, size_t block_size,
                                      size_t size);

/* Adds all of another object, which the store copies, and waits for that. */
MUST_USE struct status *multipart_add_copy(struct multipart *multipart, const struct file *source);

/* Sends parts until at most `left` are still on their way. */
MUST_USE struct status *multipart_send(struct multipart *multipart, size_t left);

MUST_USE struct status *multipart_complete(struct multipart *multipart);

/* The headers that name `source`, as it was when its tag was `tag`, in a request to copy it. */
void request_add_source(struct request *request, const struct store *store, const char *source,
                        const char *tag);
