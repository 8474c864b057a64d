#include "task/snapshot_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "storage/draft.h"
#include "storage/local.h"

#ifndef STATX_ATTR_MOUNT_ROOT /* The wheel is built with the headers of Linux 4.18. */
#define STATX_ATTR_MOUNT_ROOT 0x2000
#endif

/* Written last, so a folder that has it is whole. */
#define LAST_FILE "/manifest.index"

/* Says that no task has gone on from where the snapshot was taken. It is made when the folder has
 * its name and the stop can no longer be called off, and goes before the next task serves. */
#define PERMIT "/resume"

/* For indexes, and for the blocks that files round up to. */
#define DISK_SLACK MIB

struct folder {
    struct storage *storage; /* it reaches everywhere */
    struct place place;
    struct task *task;
    const struct image_kinds *kinds;
    struct snapshot_summary *summary;
};

/* The folder's path or its last name, and then `suffix`. */
struct folder_name {
    char string[PATH_MAX + 64];
};

static struct folder_name suffixed(const char *name, const char *suffix)
{
    struct folder_name result;

    snprintf(result.string, sizeof result.string, "%s%s", name, suffix);
    return result;
}

#define PATH(folder, suffix) (suffixed((folder)->place.path, suffix).string)
#define LAST_NAME(folder, suffix) (suffixed(place_name(&(folder)->place), suffix).string)

static bool is_our_file(const char *name)
{
    struct span rest = span_of(name);

    if (string_equal(name, &PERMIT[1]))
        return true;
    if (span_take_prefix(&rest, "variables.") || span_take_prefix(&rest, "tensors.") ||
        span_take_prefix(&rest, "manifest."))
        return string_equal(rest.data, "index") || string_equal(rest.data, "data-00000-of-00001");
    /* NFS leaves the second for a deleted file that somebody still has open. */
    return span_take_prefix(&rest, DRAFT_NAME_PREFIX) || span_take_prefix(&rest, ".nfs");
}

struct contents {
    size_t files, bytes;
};

/* Looks into the folder or a neighbour, and fails if it holds anybody else's files. */
static struct status *survey(const struct folder *folder, const char *suffix,
                             struct contents *contents)
{
    DIR *listing;
    struct status *status = listing_open(folder->storage, span_of(PATH(folder, suffix)), &listing);
    struct stat facts;

    *contents = (struct contents){0};
    if (status_code(status) == STATUS_NOT_FOUND) {
        object_unref(status);
        return NULL;
    }
    TRY(status);
    for (const char *name; !status && (name = listing_next(listing)); contents->files++) {
        if (!is_our_file(name))
            status = failed_precondition("%s holds %s, but must be a folder for snapshots alone",
                                         PATH(folder, suffix), name);
        else if (fstatat(dirfd(listing), name, &facts, AT_SYMLINK_NOFOLLOW) == 0)
            contents->bytes += (size_t)facts.st_size;
    }
    closedir(listing);
    return status;
}

static struct status *empty_neighbour(const struct folder *folder, const char *suffix)
{
    struct contents contents;
    DIR *listing;

    TRY(survey(folder, suffix, &contents));
    if (!contents.files)
        return NULL;
    TRY(listing_open(folder->storage, span_of(PATH(folder, suffix)), &listing));
    unlinkat(dirfd(listing), "." LAST_FILE, 0);
    for (const char *name; (name = listing_next(listing));)
        if (is_our_file(name))
            unlinkat(dirfd(listing), name, 0);
    closedir(listing);
    return NULL;
}

static struct status *move(const struct folder *folder, const char *from, const char *to)
{
    int parent = folder->place.folder;

    if (renameat(parent, LAST_NAME(folder, from), parent, LAST_NAME(folder, to)) < 0)
        return status_from_errno(errno, "cannot rename %s to %s", PATH(folder, from),
                                 PATH(folder, to));
    return place_sync_folder(&folder->place);
}

static struct status *make_file(const struct folder *folder, const char *suffix,
                                struct span content)
{
    struct draft *draft;

    TRY(draft_new(folder->storage, span_of(PATH(folder, suffix)), 0, &draft));
    struct status *status = draft_write(draft, content.data, content.size, NULL);
    if (!status)
        status = draft_commit(draft);
    object_unref(draft);
    return status;
}

static bool has_file(const struct folder *folder, const char *suffix)
{
    return faccessat(folder->place.folder, LAST_NAME(folder, suffix), F_OK, 0) == 0;
}

/* For good, if it is there. */
static struct status *remove_file(const struct folder *folder, const char *suffix)
{
    struct place place;
    struct status *status = storage_find(folder->storage, span_of(PATH(folder, suffix)), 0, &place);

    if (!status && unlinkat(place.folder, place_name(&place), 0) == 0)
        status = place_sync_folder(&place);
    else if (!status && errno != ENOENT)
        status = place_failure(&place, "delete", errno);
    place_done(&place);
    return status;
}

/* Storing */

/* It takes two renames, since NFS cannot exchange. A start finishes what a crash leaves undone. */
static struct status *promote(const struct folder *folder)
{
    struct contents in_the_way;
    char aside[64];

    TRY(survey(folder, "", &in_the_way));
    if (in_the_way.files) {
        /* Nobody loaded that one, so it may be all that is left of some training. */
        snprintf(aside, sizeof aside, ".replaced-%" PRId64, clock_wall());
        TRY(move(folder, "", aside));
        log_warning("a snapshot that was never loaded is now in %s", PATH(folder, aside));
    }
    return move(folder, ".new", "");
}

static struct status *write_new(const struct folder *folder)
{
    TRY(empty_neighbour(folder, ".new"));
    return snapshot_write(folder->task, folder->storage, PATH(folder, ".new"), folder->summary);
}

/* The snapshot that was loaded is the last resort, so it goes only if that is likely to help. */
static bool is_loaded_in_the_way(const struct folder *folder, const struct status *failure)
{
    struct contents loaded;
    struct statvfs disk;

    if (status_code(failure) != STATUS_RESOURCE_EXHAUSTED)
        return false;
    object_unref(empty_neighbour(folder, ".new"));
    object_unref(survey(folder, ".loaded", &loaded));
    if (!loaded.files || fstatvfs(folder->place.folder, &disk) < 0)
        return false;
    if (strstr(failure->message, strerror(EDQUOT)))
        return true;

    size_t room = (size_t)disk.f_bavail * disk.f_frsize, needed = snapshot_size(folder->task);
    return room + loaded.bytes >= needed && room < needed + needed / 16 + DISK_SLACK;
}

static struct status *store(const struct folder *folder)
{
    struct status *status = write_new(folder);

    if (is_loaded_in_the_way(folder, status)) {
        log_warning("deleting %s to make room for the new snapshot", PATH(folder, ".loaded"));
        object_unref(status);
        TRY(empty_neighbour(folder, ".loaded"));
        status = write_new(folder);
    }
    TRY(status);
    TRY(status_suffix(promote(folder), "; the snapshot is in %s", PATH(folder, ".new")));
    if (!folder->summary->not_whole && (status = make_file(folder, PERMIT, span_of(""))))
        object_unref(remove_file(folder, PERMIT));
    return status;
}

/* Loading */

/* Why no client may go on from this snapshot, or NULL. */
static const char *objection(const struct folder *folder)
{
    if (!has_file(folder, PERMIT))
        return "it has been loaded before, or its stop was cut short";
    if (snapshot_is_overtaken(folder->storage, PATH(folder, ""), PATH(folder, ".loaded")))
        return "it is a copy of one that has been loaded before";
    return NULL;
}

static struct status *load(const struct folder *folder)
{
    struct contents contents;

    if (has_file(folder, ".new" LAST_FILE)) {
        log_warning("the last stop left a whole snapshot in %s", PATH(folder, ".new"));
        TRY(promote(folder));
    }
    TRY(survey(folder, "", &contents));
    if (!contents.files)
        return NULL;
    return snapshot_read(folder->task, folder->kinds, folder->storage, PATH(folder, ""),
                         objection(folder), folder->summary);
}

static struct status *retire(const struct folder *folder)
{
    struct contents contents;

    TRY(survey(folder, "", &contents));
    if (!contents.files)
        return NULL;
    TRY(empty_neighbour(folder, ".loaded"));
    TRY(move(folder, "", ".loaded"));
    return remove_file(folder, ".loaded" PERMIT);
}

/* Probing */

static struct status *check_movable(const struct folder *folder, const char *suffix)
{
    int parent = folder->place.folder;
    struct statx facts, parents;
    struct contents contents;

    if (statx(parent, LAST_NAME(folder, suffix), 0, STATX_BASIC_STATS, &facts) < 0 ||
        statx(parent, "", AT_EMPTY_PATH, STATX_BASIC_STATS, &parents) < 0)
        return errno == ENOENT ? NULL : status_from_errno(errno, "%s", PATH(folder, suffix));
    /* A btrfs subvolume has a device of its own too, so that is asked only of an old kernel. */
    if (facts.stx_attributes_mask & STATX_ATTR_MOUNT_ROOT
            ? facts.stx_attributes & STATX_ATTR_MOUNT_ROOT
            : facts.stx_dev_major != parents.stx_dev_major ||
                  facts.stx_dev_minor != parents.stx_dev_minor)
        return failed_precondition("%s is a mount point, which cannot be renamed: name a folder "
                                   "inside it, such as %s/last",
                                   PATH(folder, suffix), PATH(folder, suffix));
    TRY(survey(folder, suffix, &contents));
    if (contents.files && faccessat(parent, LAST_NAME(folder, suffix), W_OK, AT_EACCESS) < 0)
        return status_from_errno(errno, "cannot write to %s", PATH(folder, suffix));
    return NULL;
}

/* Does what a store does, on a small scale: makes a folder, writes a file in it, and renames both.
 */
static struct status *rehearse(const struct folder *folder, const char *made, const char *moved)
{
    char file[64];

    snprintf(file, sizeof file, "%s" LAST_FILE, made);
    TRY(make_file(folder, file, span_of("x")));
    return move(folder, made, moved);
}

static struct status *probe_parent(const struct folder *folder)
{
    char suffixes[2][32];

    for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++)
        snprintf(suffixes[i], sizeof suffixes[i], ".probe-%016" PRIx64, random_id());

    struct status *status = rehearse(folder, suffixes[0], suffixes[1]);
    for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
        object_unref(empty_neighbour(folder, suffixes[i]));
        unlinkat(folder->place.folder, LAST_NAME(folder, suffixes[i]), AT_REMOVEDIR);
    }
    if (status_code(status) != STATUS_RESOURCE_EXHAUSTED)
        return status_prefix(status, "its parent must be writable: ");
    log_warning("drain.snapshot: %s", status->message);
    object_unref(status);
    return NULL;
}

static struct status *probe(const struct folder *folder)
{
    TRY(check_movable(folder, ""));
    TRY(check_movable(folder, ".new"));
    TRY(check_movable(folder, ".loaded"));
    return probe_parent(folder);
}

static struct status *with_folder(struct status *(*work)(const struct folder *folder),
                                  struct span path, unsigned options, struct folder *folder)
{
    TRY(storage_new((const char *[]){"/"}, 1, "this task", &folder->storage));

    struct status *status =
        storage_find(folder->storage, path, PLACE_FOLLOW | options, &folder->place);
    if (!status)
        status = work(folder);
    place_done(&folder->place);
    object_unref(folder->storage);
    return status;
}

/* If its parent is missing, the first missing folder on the way is what must be possible. */
struct status *snapshot_probe(const char *folder)
{
    struct span path = span_of(folder);
    struct status *status = with_folder(probe, path, 0, &(struct folder){0});

    for (const char *slash; status_code(status) == STATUS_NOT_FOUND &&
                            (slash = memrchr(path.data, '/', path.size)) && slash > path.data;) {
        object_unref(status);
        path.size = (size_t)(slash - path.data);
        status = with_folder(probe_parent, path, 0, &(struct folder){0});
    }
    return status_prefix(status, "a stop could not write the snapshot %s: ", folder);
}

struct status *snapshot_store(struct task *task, const char *folder,
                              struct snapshot_summary *summary)
{
    struct folder found = {.task = task, .summary = summary};

    *summary = (struct snapshot_summary){0};
    return status_prefix(with_folder(store, span_of(folder), PLACE_MAKE_FOLDERS, &found),
                         "cannot write the snapshot %s: ", folder);
}

struct status *snapshot_load(struct task *task, const struct image_kinds *kinds, const char *folder,
                             struct snapshot_summary *summary)
{
    struct folder found = {.task = task, .kinds = kinds, .summary = summary};

    *summary = (struct snapshot_summary){0};
    return status_prefix(
        with_folder(load, span_of(folder), PLACE_MAKE_FOLDERS, &found),
        "cannot load the snapshot %s; to start without it, move it away: ", folder);
}

struct status *snapshot_retire(const char *folder)
{
    return status_prefix(with_folder(retire, span_of(folder), 0, &(struct folder){0}),
                         "cannot retire the snapshot %s: ", folder);
}
