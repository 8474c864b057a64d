/* The folders in which graphs may touch files (the setting storage.roots). A `struct storage` is
 * immutable and counted, so any thread may use it. Every path from a client goes through here. */
#pragma once

#include "base/text.h"

struct storage;

/* `task` is named in errors, since a path can mean another file on each host. */
MUST_USE struct status *storage_new(const char *const *roots, size_t count, const char *task,
                                    struct storage **storage);

/* Opens a regular file for reading; the caller closes it. A path that leads outside the roots,
 * by whatever way, is PERMISSION_DENIED, and a URL is UNIMPLEMENTED. */
MUST_USE struct status *storage_open(const struct storage *storage, struct span path, int *fd);
