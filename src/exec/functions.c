#include "exec/functions.h"

#include "base/memory.h"
#include "exec/missing.h"
#include "graph/chains.h"

/* A function's plans, of which there is nearly always one. */
struct compiled {
    struct map_entry entry;
    struct arena *arena;
    const Tensorflow__FunctionDef *function;
    struct map plans;
};

struct instance {
    struct map_entry entry;
    struct plan *plan;
};

struct functions {
    struct object object;
    struct environment *environment;
    struct library *library;
    pthread_mutex_t lock;
    struct map compiled;
};

static void forget(struct functions *functions, struct compiled *compiled)
{
    map_remove(&functions->compiled, &compiled->entry);
    map_clear(&compiled->plans);
    object_unref(compiled->arena);
}

static void functions_destroy(void *self)
{
    struct functions *functions = self;

    MAP_EACH (compiled, &functions->compiled, struct compiled, entry)
        forget(functions, compiled);
    object_unref(functions->library);
    object_unref(functions->environment);
    pthread_mutex_destroy(&functions->lock);
    mem_free(functions);
}

struct status *functions_new(struct environment *environment, struct library *library,
                             struct functions **functions)
{
    struct functions *new = mem_zalloc(1, sizeof *new);

    if (!new)
        return status_no_memory();
    object_init(&new->object, functions_destroy);
    new->environment = object_ref(environment);
    new->library = object_ref(library);
    pthread_mutex_init(&new->lock, NULL);
    *functions = new;
    return NULL;
}

struct library *functions_library(const struct functions *functions)
{
    return functions->library;
}

static struct compiled *find(struct functions *functions, const char *name)
{
    return MAP_FIND(&functions->compiled, name, strlen(name), struct compiled, entry);
}

static struct status *add(struct functions *functions, const char *name, struct arena *arena)
{
    struct compiled *compiled;

    ARENA_TRY(arena, compiled, 1);
    compiled->arena = arena;
    TRY(library_find(functions->library, name, arena, &compiled->function));
    if (!compiled->function)
        return not_found("Function %s is not defined.", name);
    return map_insert(&functions->compiled, &compiled->entry, compiled->function->signature->name,
                      strlen(name));
}

static struct status *find_or_add(struct functions *functions, const char *name,
                                  struct compiled **compiled)
{
    struct arena *arena;

    if ((*compiled = find(functions, name)))
        return NULL;
    TRY(arena_new(&arena));
    struct status *status = add(functions, name, arena);
    if (status)
        object_unref(arena);
    *compiled = find(functions, name);
    return status;
}

/* The caller's attributes may not last, and the plan points into them. */
static struct status *copy_attrs(struct arena *arena, struct attrs *attrs)
{
    Tensorflow__NameAttrList original = TENSORFLOW__NAME_ATTR_LIST__INIT, *copy;
    struct wire_writer bytes = {0};

    original.attr = attrs->entries;
    original.n_attr = attrs->count;
    message_encode(&bytes, &original);
    struct status *status = wire_writer_status(&bytes);
    if (!status)
        status = message_decode(arena, &tensorflow__name_attr_list__descriptor,
                                wire_reader_of(text_span(&bytes.own)), &copy);
    if (!status)
        *attrs = ATTRS_OF(copy);
    wire_writer_done(&bytes);
    return status;
}

static struct status *compile_in(struct functions *functions, const char *name, struct attrs attrs,
                                 struct arena *home, struct plan **plan)
{
    const Tensorflow__FunctionDef *function;
    struct graph graph;

    TRY(library_find(functions->library, name, home, &function));
    if (!function)
        return not_found("Function %s is not defined.", name);
    TRY(copy_attrs(home, &attrs));
    TRY(graph_from_function(home, function, attrs, functions->library, &graph));
    TRY(graph_join_chains(home, &graph));
    return status_prefix(plan_compile(functions->environment, &graph, home, false, plan),
                         "in function %s: ", name);
}

static struct status *add_instance(struct functions *functions, struct compiled *compiled,
                                   struct attrs attrs, struct span key, struct instance **instance)
{
    struct instance *new;
    struct arena *home;
    struct plan *plan;

    TRY(arena_new(&home));
    struct status *status =
        compile_in(functions, compiled->function->signature->name, attrs, home, &plan);
    object_unref(home);
    TRY(status);
    TRY(arena_adopt(compiled->arena, plan));

    const char *kept_key = arena_string(compiled->arena, key);
    if (!kept_key)
        return arena_failure(compiled->arena);
    ARENA_TRY(compiled->arena, new, 1);
    new->plan = plan;
    TRY(map_insert(&compiled->plans, &new->entry, kept_key, key.size));
    *instance = new;
    return NULL;
}

static struct status *plan_locked(struct functions *functions, const char *name, struct attrs attrs,
                                  struct wire_writer *fingerprint, struct plan **plan)
{
    struct compiled *compiled;

    TRY(find_or_add(functions, name, &compiled));
    attrs_fingerprint(attrs, compiled->function->signature, fingerprint);
    TRY(wire_writer_status(fingerprint));

    struct span key = text_span(&fingerprint->own);
    struct instance *instance =
        MAP_FIND(&compiled->plans, key.data, key.size, struct instance, entry);
    if (!instance)
        TRY(add_instance(functions, compiled, attrs, key, &instance));
    *plan = object_ref(instance->plan);
    return NULL;
}

struct status *functions_plan(struct functions *functions, const char *name, struct attrs attrs,
                              struct plan **plan)
{
    struct wire_writer fingerprint = {0};

    pthread_mutex_lock(&functions->lock);
    struct status *status = plan_locked(functions, name, attrs, &fingerprint, plan);
    pthread_mutex_unlock(&functions->lock);
    wire_writer_done(&fingerprint);
    return status;
}

bool functions_remove(struct functions *functions, const char *name)
{
    pthread_mutex_lock(&functions->lock);
    struct compiled *compiled = find(functions, name);
    if (compiled)
        forget(functions, compiled);
    bool removed = library_remove(functions->library, name);
    pthread_mutex_unlock(&functions->lock);
    return removed;
}

struct status *functions_compile_graph(struct functions *functions, const Tensorflow__GraphDef *def,
                                       struct arena *home, struct plan **plan)
{
    struct graph graph;

    TRY(check_for_missing_ops(functions->environment, functions->library, def->node, def->n_node));
    TRY(graph_from_def(home, def, functions->library, &graph));
    return plan_compile(functions->environment, &graph, home, true, plan);
}
