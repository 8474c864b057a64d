/* The lines of a file inside the storage roots, such as a vocabulary. Any thread may call this. */
#pragma once

#include "base/arena.h"
#include "storage/storage.h"

struct lines {
    struct span *list; /* without their LF or CR LF */
    size_t count;
};

/* The lines last as long as `arena`. */
MUST_USE struct status *lines_read(const struct storage *storage, struct span path,
                                   struct arena *arena, struct lines *lines);
