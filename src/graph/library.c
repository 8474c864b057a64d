#include "graph/library.h"

#include <pthread.h>

#include "base/map.h"
#include "base/memory.h"
#include "graph/attr.h"

struct definition {
    struct map_entry entry;
    const void *message; /* a FunctionDef or a GradientDef */
    struct arena *home;
};

struct library {
    struct object object;
    pthread_mutex_t lock;
    struct map functions, gradients; /* both by the name of the function */
};

static void forget(struct map *map, struct definition *definition)
{
    map_remove(map, &definition->entry);
    object_unref(definition->home);
    mem_free(definition);
}

static void library_destroy(void *self)
{
    struct library *library = self;

    MAP_EACH (definition, &library->functions, struct definition, entry)
        forget(&library->functions, definition);
    MAP_EACH (definition, &library->gradients, struct definition, entry)
        forget(&library->gradients, definition);
    pthread_mutex_destroy(&library->lock);
    mem_free(library);
}

struct status *library_new(struct library **library)
{
    struct library *new = mem_zalloc(1, sizeof *new);

    if (!new)
        return status_no_memory();
    object_init(&new->object, library_destroy);
    pthread_mutex_init(&new->lock, NULL);
    *library = new;
    return NULL;
}

static struct definition *find(struct map *map, const char *name)
{
    return MAP_FIND(map, name, strlen(name), struct definition, entry);
}

static bool forget_name(struct map *map, const char *name)
{
    struct definition *definition = find(map, name);
    bool found = definition;

    if (found)
        forget(map, definition);
    return found;
}

static struct status *define(struct library *library, struct map *map, const char *name,
                             const void *message, struct arena *home)
{
    struct definition *definition = mem_alloc(sizeof *definition);

    if (!definition)
        return status_no_memory();
    *definition = (struct definition){.message = message, .home = home};

    pthread_mutex_lock(&library->lock);
    forget_name(map, name);
    struct status *status = map_insert(map, &definition->entry, name, strlen(name));
    if (status)
        mem_free(definition);
    else
        object_ref(home);
    pthread_mutex_unlock(&library->lock);
    return status;
}

struct status *library_add(struct library *library, const Tensorflow__FunctionDef *function,
                           struct arena *home)
{
    if (!function->signature || !function->signature->name[0])
        return invalid_argument("a function has no name");
    return define(library, &library->functions, function->signature->name, function, home);
}

struct status *library_add_all(struct library *library,
                               const Tensorflow__FunctionDefLibrary *functions, struct arena *home)
{
    for (size_t i = 0; functions && i < functions->n_function; i++)
        TRY(library_add(library, functions->function[i], home));
    for (size_t i = 0; functions && i < functions->n_gradient; i++)
        TRY(define(library, &library->gradients, functions->gradient[i]->function_name,
                   functions->gradient[i], home));
    return NULL;
}

bool library_remove(struct library *library, const char *name)
{
    pthread_mutex_lock(&library->lock);
    forget_name(&library->gradients, name);
    bool found = forget_name(&library->functions, name);
    pthread_mutex_unlock(&library->lock);
    return found;
}

bool library_has(struct library *library, bool (*fits)(const Tensorflow__FunctionDef *function))
{
    bool found = false;

    pthread_mutex_lock(&library->lock);
    MAP_EACH (definition, &library->functions, struct definition, entry)
        found = found || fits(definition->message);
    pthread_mutex_unlock(&library->lock);
    return found;
}

static struct status *look_up(struct library *library, struct map *map, const char *name,
                              struct arena *keeper, const void **message)
{
    pthread_mutex_lock(&library->lock);
    const struct definition *definition = find(map, name);
    *message = definition ? definition->message : NULL;
    struct arena *home =
        definition && definition->home != keeper ? object_ref(definition->home) : NULL;
    pthread_mutex_unlock(&library->lock);

    return home ? arena_adopt(keeper, home) : NULL;
}

struct status *library_find(struct library *library, const char *name, struct arena *keeper,
                            const Tensorflow__FunctionDef **function)
{
    const void *found;

    TRY(look_up(library, &library->functions, name, keeper, &found));
    *function = found;
    return NULL;
}

struct status *library_find_gradient(struct library *library, const char *name,
                                     struct arena *keeper, const Tensorflow__FunctionDef **function)
{
    const void *found;

    *function = NULL;
    TRY(look_up(library, &library->gradients, name, keeper, &found));
    if (!found)
        return NULL;

    const char *given = ((const Tensorflow__GradientDef *)found)->gradient_func;
    TRY(library_find(library, given, keeper, function));
    return *function ? NULL
                     : not_found("Function %s, the gradient of %s, is not defined.", given, name);
}

/* With the lock held. Stores at `array` the address of an array of the messages. */
static struct status *list_messages(const struct map *map, struct arena *keeper, void *array,
                                    size_t *count)
{
    const void **messages;

    ARENA_TRY(keeper, messages, map_count(map));
    MAP_EACH (definition, map, struct definition, entry) {
        TRY(arena_adopt(keeper, object_ref(definition->home)));
        messages[(*count)++] = definition->message;
    }
    memcpy(array, &messages, sizeof messages);
    return NULL;
}

struct status *library_list(struct library *library, struct arena *keeper,
                            Tensorflow__FunctionDefLibrary *all)
{
    tensorflow__function_def_library__init(all);
    pthread_mutex_lock(&library->lock);
    struct status *status =
        list_messages(&library->functions, keeper, &all->function, &all->n_function);
    if (!status)
        status = list_messages(&library->gradients, keeper, &all->gradient, &all->n_gradient);
    pthread_mutex_unlock(&library->lock);
    return status;
}

/* An op or a function that has been met. */
struct name {
    struct map_entry entry;
    const Tensorflow__FunctionDef *function;
};

struct selection {
    struct library *library;
    struct arena *keeper;
    struct map names; /* in order of discovery, so it is also the queue of functions to search */
};

static struct status *meet(struct selection *selection, const char *name)
{
    struct name *met;

    if (map_find(&selection->names, name, strlen(name)))
        return NULL;
    ARENA_TRY(selection->keeper, met, 1);
    TRY(library_find(selection->library, name, selection->keeper, &met->function));
    return map_insert(&selection->names, &met->entry, name, strlen(name));
}

static struct status *search_node(struct selection *selection, const Tensorflow__NodeDef *node)
{
    TRY(meet(selection, node->op));
    for (size_t i = 0; i < node->n_attr; i++) {
        const Tensorflow__AttrValue *value = node->attr[i]->value;

        /* Those that start with an underscore are notes, such as the gradient's name. */
        if (!value || node->attr[i]->key[0] == '_')
            continue;
        if (value->value_case == TENSORFLOW__ATTR_VALUE__VALUE_FUNC)
            TRY(meet(selection, value->func->name));
        for (size_t j = 0; j < attr_list(value)->n_func; j++)
            TRY(meet(selection, value->list->func[j]->name));
    }
    return NULL;
}

static struct status *search(struct selection *selection, Tensorflow__NodeDef *const *nodes,
                             size_t count, Tensorflow__FunctionDefLibrary **selected)
{
    Tensorflow__FunctionDefLibrary *found;

    for (size_t i = 0; i < count; i++)
        TRY(search_node(selection, nodes[i]));
    for (const struct name *met = MAP_FIRST(&selection->names, struct name, entry); met;
         met = MAP_AFTER(met, struct name, entry))
        for (size_t i = 0; met->function && i < met->function->n_node_def; i++)
            TRY(search_node(selection, met->function->node_def[i]));

    ARENA_TRY(selection->keeper, found, 1);
    tensorflow__function_def_library__init(found);
    ARENA_TRY(selection->keeper, found->function, map_count(&selection->names));
    MAP_EACH (met, &selection->names, struct name, entry)
        if (met->function)
            found->function[found->n_function++] = (Tensorflow__FunctionDef *)met->function;
    *selected = found;
    return NULL;
}

struct status *library_select(struct library *library, Tensorflow__NodeDef *const *nodes,
                              size_t count, struct arena *keeper,
                              Tensorflow__FunctionDefLibrary **selected)
{
    struct selection selection = {library, keeper};
    struct status *status = search(&selection, nodes, count, selected);

    map_clear(&selection.names);
    return status;
}
