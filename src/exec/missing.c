#include "exec/missing.h"

struct search {
    const struct device *device;
    struct library *library;
    struct arena *arena;
    struct map names; /* of functions, and of the ops that have been looked up */
    struct buffer missing;
};

static struct status *remember(struct search *search, const char *name)
{
    struct map_entry *entry;

    ARENA_TRY(search->arena, entry, 1);
    return map_insert(&search->names, entry, name, strlen(name));
}

static struct status *search_nodes(struct search *search, Tensorflow__NodeDef *const *nodes,
                                   size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *op = nodes[i]->op;

        if (map_find(&search->names, op, strlen(op)))
            continue;
        TRY(remember(search, op));
        if (!search->device->find_kernel(op))
            buffer_printf(&search->missing, "%s%.100s (node '%.100s')",
                          search->missing.size ? ", " : "", op, nodes[i]->name);
    }
    return NULL;
}

static struct status *search_all(struct search *search, Tensorflow__NodeDef *const *nodes,
                                 size_t count)
{
    Tensorflow__FunctionDefLibrary *used;

    TRY(library_select(search->library, nodes, count, search->arena, &used));
    for (size_t i = 0; i < used->n_function; i++)
        TRY(remember(search, used->function[i]->signature->name));
    TRY(search_nodes(search, nodes, count));
    for (size_t i = 0; i < used->n_function; i++)
        TRY(search_nodes(search, used->function[i]->node_def, used->function[i]->n_node_def));

    TRY(buffer_status(&search->missing));
    if (!search->missing.size)
        return NULL;
    return not_found("tensorworkerd on %s cannot run %s. `tensorworkerctl ops` lists what it can; "
                     "place the rest on a TensorFlow task",
                     search->device->name, search->missing.data);
}

struct status *check_for_missing_ops(const struct device *device, struct library *library,
                                     Tensorflow__NodeDef *const *nodes, size_t count)
{
    struct search search = {.device = device, .library = library};

    TRY(arena_new(&search.arena));
    struct status *status = search_all(&search, nodes, count);
    map_clear(&search.names);
    buffer_done(&search.missing);
    object_unref(search.arena);
    return status;
}
