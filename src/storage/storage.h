/* The folders and buckets in which graphs may touch files (the settings under `storage`). A
 * `struct storage` is counted, and any thread may use it, but all of this waits for a disk or a
 * network. Every path from a client goes through here.
 *
 * A local path is first resolved to one without links or `..`, and that is compared with the roots.
 * It is then opened a folder at a time, following no link, so a link made in between leads nowhere.
 */
#pragma once

#include <limits.h>

#include "base/buffer.h"
#include "base/cancel.h"
#include "storage/options.h"

struct storage;

/* `task` is named in errors, since a path can mean another file on each host. Links among the
 * roots are followed now. A root need not exist yet. */
MUST_USE struct status *storage_new(const char *const *roots, size_t count, const char *task,
                                    struct storage **storage);

/* Files that are open stay so. After a failure the settings are as they were. */
MUST_USE struct status *storage_configure(struct storage *storage,
                                          const struct storage_options *options);

/* Fails if the roots and the mounts do not fit together. */
MUST_USE struct status *storage_check(const struct storage_options *options);

/* Until the next call, `cancellation` ends this thread's waits for a bucket and its long copies.
 * It may be NULL. Returns the one before. */
const struct cancellation *storage_heed(const struct cancellation *cancellation);

/* Its reason, once it has been cancelled. */
MUST_USE struct status *storage_cancelled(void);

/* A name inside the roots. There may be no such file, or it may be a link by now. */
struct place {
    const struct storage *storage; /* borrowed */
    const struct driver *driver;
    int folder;          /* of a local file: an O_PATH descriptor, for the *at system calls */
    struct store *store; /* of a file in a bucket */
    char path[PATH_MAX]; /* resolved, or a URL */
};

enum place_option {
    PLACE_FOLLOW = 1 << 0,       /* if the last name is a link, find what it leads to */
    PLACE_MAKE_FOLDERS = 1 << 1, /* make the missing ones on the way */
    PLACE_INSIDE = 1 << 2,       /* the path is a folder, perhaps a root, and the place is in it */
};

/* A path that leads outside the roots, by whatever way, is PERMISSION_DENIED, and a URL of an
 * unknown kind UNIMPLEMENTED. A relative path starts at the working directory. */
MUST_USE struct status *storage_find(const struct storage *storage, struct span path,
                                     unsigned options, struct place *place);

/* May be called after storage_find has failed, too, and twice. */
void place_done(struct place *place);

static inline const char *place_name(const struct place *place)
{
    return strrchr(place->path, '/') + 1;
}

/* "cannot `verb` PATH on TASK", with the code and description of `error`, an errno. */
NEVER_NULL MUST_USE struct status *place_failure(const struct place *place, const char *verb,
                                                 int error);

/* These consume `status`, and NULL stays NULL. The first puts the same words before its message,
 * and the second only the path and the task. */
MUST_USE struct status *place_explain(const struct place *place, const char *verb,
                                      struct status *status);
MUST_USE struct status *place_blame(const struct place *place, struct status *status);

/* Is told the names in a folder, in any order. A failure ends the listing. */
struct visitor {
    const char *start; /* others than the names that start so may be left out */
    struct status *(*visit)(struct visitor *visitor, const char *name, bool may_be_folder);
};

/* What is missing, or is no folder, has no names. */
MUST_USE struct status *storage_list(const struct storage *storage, struct span folder,
                                     struct visitor *visitor);
