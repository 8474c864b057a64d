/* A regular file inside the storage roots, open for reading. Any thread may read it. */
#pragma once

#include "storage/storage.h"

struct file {
    struct place place; /* only its path is needed once the file is open */
    size_t size;        /* when it was opened */
    union {
        int fd;
        struct download *download;
    };
};

/* Anything but a regular file is FAILED_PRECONDITION, so a FIFO or a device never blocks us.
 * Only after success does the file need file_done. */
MUST_USE struct status *file_open(const struct storage *storage, struct span path,
                                  struct file *file);

/* Reads exactly `size` bytes; DATA_LOSS if the file ends before that. In a bucket it fails once the
 * file has been replaced or deleted. */
MUST_USE struct status *file_read(const struct file *file, size_t offset, void *destination,
                                  size_t size);

/* That error, for a file that ends at `size`. */
NEVER_NULL MUST_USE struct status *file_cut_short(const struct file *file, size_t size);

/* How much it is best to read at a time. Memory has room for that much. */
size_t file_stride(const struct file *file);

/* Where it is now, after any renames; empty if it is known to have been deleted. */
void file_present_path(const struct file *file, char path[PATH_MAX]);

void file_done(struct file *file);

/* Adds to the end of a file, which is made if it is missing. Nothing is synced. In a bucket the
 * whole file is written again. */
MUST_USE struct status *file_append(const struct storage *storage, struct span path,
                                    struct span bytes);

/* Deletes a file if it can, and perhaps its folder if that leaves it empty. */
void file_remove(const struct place *place, bool with_folder);
