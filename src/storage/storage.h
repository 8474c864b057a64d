/* The folders in which graphs may touch files (the setting storage.roots). A `struct storage` is
 * counted, and any thread may use it. Every path from a client goes through here.
 *
 * A path is first resolved to one without links or `..`, and that is compared with the roots. It is
 * then opened a folder at a time, following no link, so a link made in between leads nowhere. */
#pragma once

#include <dirent.h>
#include <limits.h>

#include "base/buffer.h"

struct storage;

/* `task` is named in errors, since a path can mean another file on each host. Links among the
 * roots are followed now. A root need not exist yet. */
MUST_USE struct status *storage_new(const char *const *roots, size_t count, const char *task,
                                    struct storage **storage);

/* Files that are open stay so. After a failure the roots are as they were. */
MUST_USE struct status *storage_set_roots(struct storage *storage, const char *const *roots,
                                          size_t count);

/* A name in an open folder inside the roots, for the *at system calls. There may be no such file,
 * or it may be a link by now: use it without following. */
struct place {
    const struct storage *storage; /* borrowed */
    int folder;                    /* an O_PATH descriptor */
    char path[PATH_MAX];           /* resolved */
};

enum place_option {
    PLACE_FOLLOW = 1 << 0,       /* if the last name is a link, find what it leads to */
    PLACE_MAKE_FOLDERS = 1 << 1, /* make the missing ones on the way */
};

/* A path that leads outside the roots, by whatever way, is PERMISSION_DENIED, and a URL other than
 * file:// is UNIMPLEMENTED. A relative path starts at the working directory. */
MUST_USE struct status *storage_find(const struct storage *storage, struct span path,
                                     unsigned options, struct place *place);

/* Opens a folder, which may be a root itself, for listing. The caller closes it. */
MUST_USE struct status *storage_list(const struct storage *storage, struct span path,
                                     DIR **listing);

/* The next name other than "." and "..", valid until the next call; NULL at the end. */
const char *listing_next(DIR *listing);

/* May be called after storage_find has failed, too. */
void place_done(struct place *place);

static inline const char *place_name(const struct place *place)
{
    return strrchr(place->path, '/') + 1;
}

/* "cannot `verb` PATH on TASK", with the code and description of `error`, an errno. */
NEVER_NULL MUST_USE struct status *place_failure(const struct place *place, const char *verb,
                                                 int error);

/* Consumes `status` and puts the path and the task before its message. NULL stays NULL. */
MUST_USE struct status *place_blame(const struct place *place, struct status *status);

/* Makes changes to the names in the place's folder survive a power cut. */
MUST_USE struct status *place_sync_folder(const struct place *place);
