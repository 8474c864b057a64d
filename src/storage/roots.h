/* The folders and URLs that clients may reach, and the URLs that stand for mounted folders. Once
 * made they never change, so any thread may look. */
#pragma once

#include "base/buffer.h"
#include "storage/options.h"

/* Strings, each followed by NUL. None ends in a slash, and local paths are resolved. */
struct roots {
    struct buffer list;
    struct buffer mounts; /* a URL and its folder, in turns */
};

/* Starts from zeroed roots, which need roots_done even after a failure. A mount's folder is a root
 * too, unless a root lies in it. */
MUST_USE struct status *roots_init(struct roots *roots, const struct storage_options *options);
void roots_done(struct roots *roots);

/* The length of the shortest root that is `folder` or holds it, or SIZE_MAX. */
size_t roots_length(const struct roots *roots, struct span folder);

/* If a mount holds `url`, appends the local path that it stands for. The longest mount counts. */
bool roots_follow_mount(const struct roots *roots, struct span url, struct buffer *path);

/* Whether any root, or any mount, is a URL of this scheme. */
bool roots_have_scheme(const struct roots *roots, struct span scheme);
bool roots_mount_scheme(const struct roots *roots, struct span scheme);

/* Appends them for a message. */
void roots_describe(const struct roots *roots, struct buffer *text);
