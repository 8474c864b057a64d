#include "graph/library.h"

#include <pthread.h>

#include "base/map.h"
#include "base/memory.h"

struct definition {
    struct map_entry entry;
    const Tensorflow__FunctionDef *function;
    struct arena *home;
};

struct library {
    struct object object;
    pthread_mutex_t lock;
    struct map definitions;
};

static void forget(struct library *library, struct definition *definition)
{
    map_remove(&library->definitions, &definition->entry);
    object_unref(definition->home);
    mem_free(definition);
}

static void library_destroy(void *self)
{
    struct library *library = self;

    MAP_EACH (definition, &library->definitions, struct definition, entry)
        forget(library, definition);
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

static struct definition *find(struct library *library, const char *name)
{
    return MAP_FIND(&library->definitions, name, strlen(name), struct definition, entry);
}

struct status *library_add(struct library *library, const Tensorflow__FunctionDef *function,
                           struct arena *home)
{
    if (!function->signature || !function->signature->name[0])
        return invalid_argument("a function has no name");

    const char *name = function->signature->name;
    struct definition *definition = mem_alloc(sizeof *definition);
    if (!definition)
        return status_no_memory();
    *definition = (struct definition){.function = function, .home = home};

    pthread_mutex_lock(&library->lock);
    struct definition *replaced = find(library, name);
    if (replaced)
        forget(library, replaced);
    struct status *status =
        map_insert(&library->definitions, &definition->entry, name, strlen(name));
    if (status)
        mem_free(definition);
    else
        object_ref(home);
    pthread_mutex_unlock(&library->lock);
    return status;
}

struct status *library_add_all(struct library *library,
                               const Tensorflow__FunctionDefLibrary *functions, struct arena *home)
{
    for (size_t i = 0; functions && i < functions->n_function; i++)
        TRY(library_add(library, functions->function[i], home));
    return NULL;
}

bool library_remove(struct library *library, const char *name)
{
    pthread_mutex_lock(&library->lock);
    struct definition *definition = find(library, name);
    bool found = definition;
    if (found)
        forget(library, definition);
    pthread_mutex_unlock(&library->lock);
    return found;
}

struct status *library_find(struct library *library, const char *name, struct arena *keeper,
                            const Tensorflow__FunctionDef **function)
{
    pthread_mutex_lock(&library->lock);
    const struct definition *definition = find(library, name);
    const Tensorflow__FunctionDef *found = definition ? definition->function : NULL;
    struct arena *home = found && definition->home != keeper ? object_ref(definition->home) : NULL;
    pthread_mutex_unlock(&library->lock);

    if (home)
        TRY(arena_adopt(keeper, home));
    *function = found;
    return NULL;
}
