#include "storage/path.h"

#include <ctype.h>
#include <errno.h>
#include <unistd.h>

#define LINKS_MAX 40 /* as Linux allows */

struct resolver {
    char *resolved;
    char pending[PATH_MAX];
    struct span rest; /* of `pending` */
    int links;
};

static void drop_last_name(char *resolved)
{
    char *slash = strrchr(resolved, '/');

    if (slash)
        *slash = '\0';
}

static int add_name(char *resolved, struct span name)
{
    size_t size = strlen(resolved);

    if (size + 1 + name.size >= PATH_MAX)
        return ENAMETOOLONG;
    resolved[size++] = '/';
    memcpy(resolved + size, name.data, name.size);
    resolved[size + name.size] = '\0';
    return 0;
}

/* If the last name is a link, puts its target before the names still to come. Whatever cannot be
 * read as a link stays as it is: opening it will say why, once it is known to be within a root. */
static int expand_link(struct resolver *resolver)
{
    char target[PATH_MAX];
    ssize_t size = readlink(resolver->resolved, target, sizeof target);

    if (size <= 0)
        return 0;
    if (++resolver->links > LINKS_MAX)
        return ELOOP;
    if ((size_t)size + 1 + resolver->rest.size > sizeof resolver->pending)
        return ENAMETOOLONG;
    memmove(resolver->pending + size + 1, resolver->rest.data, resolver->rest.size);
    memcpy(resolver->pending, target, (size_t)size);
    resolver->pending[size] = '/';
    resolver->rest = (struct span){resolver->pending, (size_t)size + 1 + resolver->rest.size};
    if (target[0] == '/')
        resolver->resolved[0] = '\0';
    else
        drop_last_name(resolver->resolved);
    return 0;
}

int path_resolve(struct span path, bool follow_last, char resolved[PATH_MAX])
{
    struct resolver resolver = {.resolved = resolved};
    int error = 0;

    resolved[0] = '\0';
    if (!path.size)
        return ENOENT;
    if (memchr(path.data, '\0', path.size))
        return EINVAL;
    if (path.size >= PATH_MAX)
        return ENAMETOOLONG;
    if (path.data[0] != '/' && !getcwd(resolved, PATH_MAX))
        return errno;
    if (string_equal(resolved, "/"))
        resolved[0] = '\0';

    resolver.rest = (struct span){memcpy(resolver.pending, path.data, path.size), path.size};
    while (resolver.rest.size && !error) {
        struct span name = span_take_until(&resolver.rest, '/');

        if (span_equal(name, span_of(".."))) {
            drop_last_name(resolved);
        } else if (name.size && !span_equal(name, span_of("."))) {
            error = add_name(resolved, name);
            if (!error && (follow_last || resolver.rest.size))
                error = expand_link(&resolver);
        }
    }
    return error;
}

bool path_take_folder(struct span *path, const char *folder)
{
    struct span rest = *path;

    if (!span_take_prefix(&rest, folder) || (rest.size && rest.data[0] != '/'))
        return false;
    *path = rest;
    return true;
}

struct span url_scheme(struct span path)
{
    struct span rest = path;
    struct span scheme = span_take_until(&rest, ':');

    for (size_t i = 0; i < scheme.size; i++)
        if (!isalnum((unsigned char)scheme.data[i]) && scheme.data[i] != '.')
            return span_of("");
    return span_take_prefix(&rest, "//") ? scheme : span_of("");
}

bool url_has_dots(struct span url)
{
    while (url.size) {
        struct span name = span_take_until(&url, '/');

        if (span_equal(name, span_of(".")) || span_equal(name, span_of("..")))
            return true;
    }
    return false;
}
