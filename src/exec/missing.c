#include "exec/missing.h"

#include "graph/attr.h"

/* An op or a function that has been met. */
struct name {
    struct map_entry entry;
    const Tensorflow__FunctionDef *function;
};

struct search {
    const struct environment *environment;
    struct library *library;
    struct arena *arena;
    struct map names; /* in order of discovery, so it is also the queue of functions to search */
    struct text missing;
};

static struct status *meet(struct search *search, const char *name, const char *node)
{
    struct name *met;

    if (map_find(&search->names, name, strlen(name)))
        return NULL;
    ARENA_TRY(search->arena, met, 1);
    TRY(library_find(search->library, name, search->arena, &met->function));
    if (node && !met->function && !search->environment->find_kernel(name))
        text_printf(&search->missing, "%s%.100s (node '%.100s')", search->missing.size ? ", " : "",
                    name, node);
    return map_insert(&search->names, &met->entry, name, strlen(name));
}

static struct status *search_node(struct search *search, const Tensorflow__NodeDef *node)
{
    TRY(meet(search, node->op, node->name));
    for (size_t i = 0; i < node->n_attr; i++) {
        const Tensorflow__AttrValue *value = node->attr[i]->value;

        /* Those that start with an underscore are notes, such as the gradient's name. */
        if (!value || node->attr[i]->key[0] == '_')
            continue;
        if (value->value_case == TENSORFLOW__ATTR_VALUE__VALUE_FUNC)
            TRY(meet(search, value->func->name, NULL));
        for (size_t j = 0; j < attr_list(value)->n_func; j++)
            TRY(meet(search, value->list->func[j]->name, NULL));
    }
    return NULL;
}

static struct status *search_all(struct search *search, Tensorflow__NodeDef *const *nodes,
                                 size_t count)
{
    for (size_t i = 0; i < count; i++)
        TRY(search_node(search, nodes[i]));
    for (const struct name *met = MAP_FIRST(&search->names, struct name, entry); met;
         met = MAP_AFTER(met, struct name, entry))
        for (size_t i = 0; met->function && i < met->function->n_node_def; i++)
            TRY(search_node(search, met->function->node_def[i]));

    TRY(text_status(&search->missing));
    if (!search->missing.size)
        return NULL;
    return not_found("tensorworkerd on %s cannot run %s. `tensorworkerctl ops` lists what it can; "
                     "place the rest on a TensorFlow task",
                     search->environment->device, search->missing.data);
}

struct status *check_for_missing_ops(const struct environment *environment, struct library *library,
                                     Tensorflow__NodeDef *const *nodes, size_t count)
{
    struct search search = {.environment = environment, .library = library};

    TRY(arena_new(&search.arena));
    struct status *status = search_all(&search, nodes, count);
    map_clear(&search.names);
    text_done(&search.missing);
    object_unref(search.arena);
    return status;
}
