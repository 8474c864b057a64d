/* A regular file inside the storage roots, open for reading. Any thread may read it. */
#pragma once

#include "storage/storage.h"

struct file {
    struct place place;
    int fd;
    size_t size; /* when it was opened */
};

/* Anything but a regular file is FAILED_PRECONDITION, so a FIFO or a device never blocks us.
 * Only after success does the file need file_done. */
MUST_USE struct status *file_open(const struct storage *storage, struct span path,
                                  struct file *file);

/* Reads exactly `size` bytes; DATA_LOSS if the file ends before that. */
MUST_USE struct status *file_read(const struct file *file, size_t offset, void *destination,
                                  size_t size);

void file_done(struct file *file);

/* Adds to the end of a file, which is made if it is missing. Nothing is synced. */
MUST_USE struct status *file_append(const struct storage *storage, struct span path,
                                    struct span bytes);
