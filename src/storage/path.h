/* Paths and URLs as text. Any thread may call these. */
#pragma once

#include <limits.h>

#include "base/span.h"

/* Gives the path without links, `.` or `..`, in which each name follows a slash, so that the top
 * folder is "". A relative one starts at the working directory. Returns 0 or an errno. */
int path_resolve(struct span path, bool follow_last, char resolved[PATH_MAX]);

/* Removes `folder`, which does not end in a slash, from a path that names it or what it holds. */
bool path_take_folder(struct span *path, const char *folder);

/* What precedes "://". It is empty if the path is no URL. */
struct span url_scheme(struct span path);

/* Whether any name in it is `.` or `..`, which some servers resolve and others store. */
bool url_has_dots(struct span url);
