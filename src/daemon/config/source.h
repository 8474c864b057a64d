/* Prepares a configuration file for libconfig, which on its own wraps large numbers silently,
 * rejects a BOM or a last comment without a newline, and exits if @include names a folder. In the
 * text made here every number is quoted, comments are gone, and included files stand in place. */
#pragma once

#include "base/status.h"

struct source;

/* Reads `fd`, which stays the caller's, to its end. `path` is its name in errors, and its folder is
 * where a relative @include starts. */
MUST_USE struct status *source_read(int fd, const char *path, struct source **source);
void source_free(struct source *source);

const char *source_text(const struct source *source);

/* Consumes `status` and returns it with "FILE:LINE: " for `line` of the text. NULL stays NULL. */
MUST_USE struct status *source_blame(const struct source *source, int line, struct status *status);
