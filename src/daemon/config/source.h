/* Prepares a configuration file for libconfig, which on its own
 *  - wraps large numbers silently, and knows no units: here every number is quoted;
 *  - joins two strings that lack a comma, and leaks a string that it does not expect;
 *  - refuses a BOM, a no-break space, a comma that ends a list, a comment that ends the file, and
 *    groups in square brackets;
 *  - includes from the working directory, and exits if the name is a folder's.
 * In the text made here each token has a line of its own, so a line leads back to its origin. */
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
