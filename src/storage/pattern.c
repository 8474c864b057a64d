#include "storage/pattern.h"

#include <fnmatch.h>
#include <stdlib.h>

/* Links can make a small tree endless. */
#define MATCHES_MAX (1 << 22)

struct search {
    const struct storage *storage;
    const struct cancellation *cancellation;
    struct arena *arena;
    struct buffer
        paths; /* an array of strings: the matches so far, and then those being followed */
    size_t looked_at;
};

static size_t path_count(const struct search *search)
{
    return search->paths.size / sizeof(char *);
}

static const char **paths_of(const struct search *search)
{
    return (const char **)(void *)search->paths.data;
}

static struct status *add_path(struct search *search, const char *path)
{
    if (!path)
        return arena_failure(search->arena);
    if (++search->looked_at > MATCHES_MAX)
        return status_new(STATUS_RESOURCE_EXHAUSTED, "a pattern leads to more than %d paths",
                          MATCHES_MAX);
    buffer_append(&search->paths, &path, sizeof path);
    return buffer_status(&search->paths);
}

/* A folder that cannot be listed has no matches. Only if the pattern names it is that an error. */
static struct status *match_in(struct search *search, const char *folder, bool is_named,
                               const char *pattern)
{
    DIR *listing;

    TRY(object_ref(cancellation_reason(search->cancellation)));

    struct status *status = storage_list(search->storage, span_of(folder), &listing);
    if (status) {
        if (status->code == STATUS_RESOURCE_EXHAUSTED ||
            (is_named && status->code != STATUS_NOT_FOUND &&
             status->code != STATUS_FAILED_PRECONDITION))
            return status;
        object_unref(status);
        return NULL;
    }

    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    for (const char *name; !status && (name = listing_next(listing));)
        if (fnmatch(pattern, name, 0) == 0)
            status = add_path(search, arena_printf(search->arena, "%s%s%s", folder, slash, name));
    closedir(listing);
    return status;
}

/* Goes down a level at a time, from the last folder before any wildcard. */
static struct status *match(struct search *search, struct span pattern)
{
    const char *slash = memrchr(pattern.data, '/', strcspn(pattern.data, "*?[\\"));
    struct span folder = {pattern.data, slash ? (size_t)(slash + 1 - pattern.data) : 0};
    struct span rest = {pattern.data + folder.size, pattern.size - folder.size};
    size_t first = path_count(search);

    if (pattern.size >= PATH_MAX)
        return invalid_argument("a pattern is longer than any path");
    if (!rest.size)
        return NULL;
    TRY(add_path(search, slash ? arena_string(search->arena, folder) : "."));
    for (bool is_named = true; rest.size; is_named = false) {
        const char *name = arena_string(search->arena, span_take_until(&rest, '/'));
        size_t end = path_count(search);

        if (!name)
            return arena_failure(search->arena);
        for (size_t i = first; i < end; i++)
            TRY(match_in(search, paths_of(search)[i], is_named, name));
        memmove(paths_of(search) + first, paths_of(search) + end,
                (path_count(search) - end) * sizeof(char *));
        search->paths.size -= (end - first) * sizeof(char *);
    }
    return NULL;
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

struct status *storage_match(const struct storage *storage, const struct span *patterns,
                             size_t pattern_count, const struct cancellation *cancellation,
                             struct arena *arena, const char ***paths, size_t *count)
{
    struct search search = {storage, cancellation, arena};
    struct status *status = NULL;

    for (size_t i = 0; i < pattern_count && !status; i++)
        status = match(&search, patterns[i]);
    if (!status &&
        !(status = arena_take_array(arena, &search.paths, sizeof **paths, paths, count)) && *count)
        qsort(*paths, *count, sizeof **paths, compare_paths);
    buffer_done(&search.paths);
    return status;
}
