/* Finding files by a pattern with wildcards, inside the storage roots. It may wait. */
#pragma once

#include "base/arena.h"
#include "base/cancel.h"
#include "storage/storage.h"

/* Gives the matches of all the patterns, in order, in `arena`. Each pattern is followed by NUL. */
MUST_USE struct status *storage_match(const struct storage *storage, const struct span *patterns,
                                      size_t pattern_count, const struct cancellation *cancellation,
                                      struct arena *arena, const char ***paths, size_t *count);
