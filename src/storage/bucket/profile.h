/* The files from which AWS's tools take credentials and a region. Any thread may call these. */
#pragma once

#include <limits.h>

#include "base/buffer.h"

enum profile_file {
    PROFILE_CREDENTIALS,
    PROFILE_CONFIG,
};

/* It is empty if neither a variable nor $HOME says where the file is. */
void profile_path(enum profile_file file, char path[PATH_MAX]);

/* Appends the text of a small file, without a byte order mark. An error quotes none of it. */
MUST_USE struct status *profile_read(const char *path, struct buffer *text);

/* The value of `key` in the profile `name`; empty if there is none. */
struct span profile_value(struct span text, const char *name, const char *key);
