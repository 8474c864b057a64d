#include "storage/roots.h"

#include "storage/bucket/store.h"
#include "storage/path.h"

static const char *next_string(struct span *rest)
{
    return rest->size ? span_take_until(rest, '\0').data : NULL;
}

static void add_url(struct buffer *list, const char *url)
{
    size_t size = strlen(url);

    while (url[size - 1] == '/')
        size--;
    buffer_append(list, url, size);
    buffer_append(list, "", 1);
}

static struct status *add_folder(struct buffer *list, struct span path)
{
    char resolved[PATH_MAX];
    int error = path_resolve(path, true, resolved);

    if (error)
        return status_from_errno(error, "cannot resolve \"%.*s\"", SPAN_ARGS(path));
    buffer_append(list, resolved, strlen(resolved) + 1);
    return NULL;
}

static struct status *add_root(struct roots *roots, const char *root)
{
    struct buffer mounted = {0};

    if (!url_scheme(span_of(root)).size)
        return add_folder(&roots->list, span_of(root));
    if (!roots_follow_mount(roots, span_of(root), &mounted)) {
        TRY(store_check_root(span_of(root)));
        add_url(&roots->list, root);
        return NULL;
    }

    struct status *status =
        mounted.failure ? buffer_status(&mounted) : add_folder(&roots->list, buffer_span(&mounted));
    buffer_done(&mounted);
    return status;
}

static bool holds_a_root(const struct roots *roots, size_t list_size, const char *folder)
{
    struct span rest = {roots->list.data, list_size};

    for (const char *root; (root = next_string(&rest));)
        if (path_take_folder(&(struct span){root, strlen(root)}, folder))
            return true;
    return false;
}

struct status *roots_init(struct roots *roots, const struct storage_options *options)
{
    for (size_t i = 0; i < options->mount_count; i++) {
        add_url(&roots->mounts, options->mounts[i].url);
        TRY(add_folder(&roots->mounts, span_of(options->mounts[i].path)));
    }
    TRY(buffer_status(&roots->mounts));
    for (size_t i = 0; i < options->root_count; i++)
        TRY(add_root(roots, options->roots[i]));

    size_t given = roots->list.size;
    for (struct span rest = buffer_span(&roots->mounts); next_string(&rest);) {
        const char *folder = next_string(&rest);

        if (!holds_a_root(roots, given, folder))
            buffer_append(&roots->list, folder, strlen(folder) + 1);
    }
    return buffer_status(&roots->list);
}

void roots_done(struct roots *roots)
{
    buffer_done(&roots->list);
    buffer_done(&roots->mounts);
}

size_t roots_length(const struct roots *roots, struct span folder)
{
    struct span rest = buffer_span(&roots->list);
    size_t shortest = SIZE_MAX;

    for (const char *root; (root = next_string(&rest));)
        if (path_take_folder(&(struct span){folder.data, folder.size}, root))
            shortest = MIN(shortest, strlen(root));
    return shortest;
}

bool roots_follow_mount(const struct roots *roots, struct span url, struct buffer *path)
{
    struct span rest = buffer_span(&roots->mounts), shortest = url;
    const char *found = NULL;

    for (const char *prefix; (prefix = next_string(&rest));) {
        const char *folder = next_string(&rest);
        struct span inner = url;

        if (path_take_folder(&inner, prefix) && inner.size < shortest.size) {
            shortest = inner;
            found = folder;
        }
    }
    if (found) {
        buffer_printf(path, "%s/", found);
        buffer_append(path, shortest.data, shortest.size);
    }
    return found;
}

static bool has_scheme(const struct buffer *list, struct span scheme)
{
    for (struct span rest = buffer_span(list); rest.size;) {
        struct span string = span_take_until(&rest, '\0');

        if (span_equal(span_take_until(&string, ':'), scheme))
            return true;
    }
    return false;
}

bool roots_have_scheme(const struct roots *roots, struct span scheme)
{
    return has_scheme(&roots->list, scheme);
}

bool roots_mount_scheme(const struct roots *roots, struct span scheme)
{
    return has_scheme(&roots->mounts, scheme);
}

void roots_describe(const struct roots *roots, struct buffer *text)
{
    struct span rest = buffer_span(&roots->list);
    const char *separator = "";

    if (!rest.size)
        buffer_printf(text, "none");
    for (const char *root; (root = next_string(&rest)); separator = ", ")
        buffer_printf(text, "%s%s", separator, *root ? root : "/");
    rest = buffer_span(&roots->mounts);
    for (const char *url; (url = next_string(&rest));)
        buffer_printf(text, "; %s is mounted on %s", url, span_take_until(&rest, '\0').data);
}
