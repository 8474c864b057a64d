/* Reading, writing and finding whole files. */
#include <fnmatch.h>
#include <stdlib.h>

#include "kernels/registry.h"
#include "storage/draft.h"
#include "storage/file.h"

/* Links can make a small tree endless. */
#define MATCHES_MAX (1 << 22)

static struct status *read_whole(struct kernel_call *call, const struct file *file)
{
    struct tensor *output;

    TRY(kernel_output(call, 0, SHAPE_SCALAR, &output));

    struct string **contents = output->data;
    TRY(place_blame(&file->place, string_new((struct span){NULL, file->size}, contents)));
    return file_read(file, 0, (*contents)->data, file->size);
}

static struct status *read_file(struct kernel_call *call)
{
    struct file file;

    TRY(kernel_check_rank(call, 0, 0, "filename"));
    TRY(file_open(call->storage, tensor_string(call->inputs[0], 0), &file));

    struct status *status = read_whole(call, &file);
    file_done(&file);
    return status;
}

static struct status *write_file(struct kernel_call *call)
{
    struct draft *draft;

    TRY(kernel_check_rank(call, 0, 0, "filename"));
    TRY(kernel_check_rank(call, 1, 0, "contents"));
    TRY(draft_new(call->storage, tensor_string(call->inputs[0], 0), PLACE_FOLLOW, &draft));
    TRY(kernel_keep(call, draft));

    struct span contents = tensor_string(call->inputs[1], 0);
    TRY(draft_write(draft, contents.data, contents.size, NULL));
    TRY(draft_finish(draft));
    return drafts_publish(&draft, 1);
}

struct search {
    const struct kernel_call *call;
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

    TRY(object_ref(cancellation_reason(search->call->cancellation)));

    struct status *status = storage_list(search->call->storage, span_of(folder), &listing);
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

static struct status *output_matches(struct kernel_call *call, struct search *search)
{
    struct tensor *output;

    for (int64_t i = 0; i < call->inputs[0]->count; i++)
        TRY(match(search, tensor_string(call->inputs[0], i)));
    TRY(kernel_output(call, 0, SHAPE_OF((int64_t)path_count(search)), &output));
    if (output->count)
        qsort(paths_of(search), path_count(search), sizeof(char *), compare_paths);
    for (int64_t i = 0; i < output->count; i++)
        TRY(tensor_set_string(output, i, span_of(paths_of(search)[i])));
    return NULL;
}

static struct status *matching_files(struct kernel_call *call)
{
    struct search search = {.call = call};

    if (call->inputs[0]->shape.rank)
        TRY(kernel_check_rank(call, 0, 1, "pattern"));
    TRY(arena_new(&search.arena));

    struct status *status = output_matches(call, &search);
    buffer_done(&search.paths);
    object_unref(search.arena);
    return status;
}

static const struct kernel kernels[] = {
    {"ReadFile", read_file, .flags = KERNEL_BLOCKS},
    {"WriteFile", write_file, .flags = KERNEL_BLOCKS},
    {"MatchingFiles", matching_files, .flags = KERNEL_BLOCKS},
};

const struct kernel_family file_kernels = KERNEL_FAMILY("Checkpoints and files", kernels);
