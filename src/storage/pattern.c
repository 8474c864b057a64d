#include "storage/pattern.h"

#include <fnmatch.h>
#include <stdlib.h>

/* Links can make a small tree endless. */
#define MATCHES_MAX (1 << 22)

#define SPECIAL "*?[\\"

struct search {
    const struct storage *storage;
    const struct cancellation *cancellation;
    struct arena *arena;
    struct buffer paths; /* of strings: the matches so far, and then those being followed */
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

/* One name of a pattern, and the folder in which it is being tried. */
struct level {
    struct visitor visitor;
    struct search *search;
    const char *pattern, *folder;
    bool is_named, is_last;
};

static struct status *try_name(struct visitor *visitor, const char *name, bool may_be_folder)
{
    const struct level *level = CONTAINER_OF(visitor, struct level, visitor);
    const char *slash = level->folder[strlen(level->folder) - 1] == '/' ? "" : "/";

    if (!(level->is_last || may_be_folder) || fnmatch(level->pattern, name, 0) != 0)
        return NULL;
    return add_path(level->search,
                    arena_printf(level->search->arena, "%s%s%s", level->folder, slash, name));
}

/* A folder that is closed to us has no matches, unless the pattern names it. But trouble that may
 * pass must not make the answer shorter. */
static bool has_no_matches(const struct level *level, enum status_code code)
{
    return !level->is_named && (code == STATUS_PERMISSION_DENIED || code == STATUS_UNKNOWN ||
                                code == STATUS_INVALID_ARGUMENT);
}

static struct status *match_in(struct level *level, const char *folder)
{
    level->folder = folder;

    struct status *status = storage_list(level->search->storage, span_of(folder), &level->visitor);
    if (status && !has_no_matches(level, status->code))
        return status;
    object_unref(status);
    return object_ref(cancellation_reason(level->search->cancellation));
}

/* Goes down a level at a time, from the last folder before any wildcard. */
static struct status *match(struct search *search, struct span pattern)
{
    const char *slash = memrchr(pattern.data, '/', strcspn(pattern.data, SPECIAL));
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
        const char *start =
            name ? arena_string(search->arena, (struct span){name, strcspn(name, SPECIAL)}) : NULL;
        struct level level = {{start, try_name}, search, name, NULL, is_named, !rest.size};
        size_t end = path_count(search);

        if (!start)
            return arena_failure(search->arena);
        for (size_t i = first; i < end; i++)
            TRY(match_in(&level, paths_of(search)[i]));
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
