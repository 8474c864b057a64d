#include "exec/functions.h"

#include "base/memory.h"
#include "exec/memories.h"
#include "exec/missing.h"
#include "graph/chains.h"
#include "graph/gradient.h"
#include "graph/signature.h"

/* A function's plans, of which there is nearly always one. */
struct compiled {
    struct map_entry entry;
    struct arena *arena;
    const Tensorflow__OpDef *signature;
    struct map plans;
};

struct instance {
    struct map_entry entry;
    const char *name;
    struct attrs attrs; /* the plan keeps them */
    struct plan *plan;
};

struct functions {
    struct object object;
    struct device *device;
    struct library *library;
    pthread_mutex_t lock;
    struct map compiled;
    struct list under_way; /* compilations */
    _Atomic uint64_t removals;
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
    object_unref(functions->device);
    pthread_mutex_destroy(&functions->lock);
    mem_free(functions);
}

struct status *functions_new(struct device *device, struct library *library,
                             struct functions **functions)
{
    struct functions *new = mem_zalloc(1, sizeof *new);

    if (!new)
        return status_no_memory();
    object_init(&new->object, functions_destroy);
    new->device = object_ref(device);
    new->library = object_ref(library);
    pthread_mutex_init(&new->lock, NULL);
    list_init(&new->under_way);
    *functions = new;
    return NULL;
}

struct status *functions_new_empty(struct device *device, struct functions **functions)
{
    struct library *library;

    TRY(library_new(&library));
    struct status *status = functions_new(device, library, functions);
    object_unref(library);
    return status;
}

struct library *functions_library(const struct functions *functions)
{
    return functions->library;
}

static struct compiled *find(struct functions *functions, const char *name)
{
    return MAP_FIND(&functions->compiled, name, strlen(name), struct compiled, entry);
}

/* What a plan was compiled from. */
struct origin {
    const Tensorflow__FunctionDef *function; /* NULL for a gradient */
    const Tensorflow__OpDef *signature;
    struct attrs attrs;
    uint64_t removals; /* before it was looked up */
};

static struct status *find_origin(const struct functions *functions, const char *name,
                                  struct arena *keeper, struct origin *origin)
{
    *origin = (struct origin){.removals = functions->removals};
    if (string_equal(name, GRADIENT_OP))
        return signature_find(name, &origin->signature);
    TRY(library_find(functions->library, name, keeper, &origin->function));
    if (!origin->function)
        return not_found("Function %s is not defined.", name);
    origin->signature = origin->function->signature;
    return NULL;
}

static struct status *add(struct functions *functions, const char *name, struct arena *arena)
{
    struct compiled *compiled;
    struct origin origin;

    ARENA_TRY(arena, compiled, 1);
    compiled->arena = arena;
    TRY(find_origin(functions, name, arena, &origin));
    compiled->signature = origin.signature;
    return map_insert(&functions->compiled, &compiled->entry, compiled->signature->name,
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
                                wire_reader_of(buffer_span(&bytes.own)), &copy);
    if (!status)
        *attrs = ATTRS_OF(copy);
    wire_writer_done(&bytes);
    return status;
}

static struct status *compile_in(const struct compilation *compilation, struct arena *home,
                                 struct origin *origin, struct plan **plan)
{
    const struct functions *functions = compilation->functions;
    struct attrs attrs = compilation->attrs;
    struct graph graph;

    TRY(find_origin(functions, compilation->name, home, origin));
    TRY(copy_attrs(home, &attrs));
    origin->attrs = attrs;
    if (origin->function)
        TRY(graph_from_function(home, origin->function, attrs, functions->library, &graph));
    else
        TRY(graph_from_gradient(home, attrs, functions->library, &graph));
    TRY(graph_join_chains(home, &graph));
    return status_prefix(plan_compile(functions->device, &graph, home, false, plan),
                         "in function %s: ", compilation->name);
}

static struct status *add_instance(struct compiled *compiled, struct span key, struct attrs attrs,
                                   struct plan *plan)
{
    const char *kept_key = arena_string(compiled->arena, key);
    struct instance *new;

    if (!kept_key)
        return arena_failure(compiled->arena);
    ARENA_TRY(compiled->arena, new, 1);
    TRY(arena_adopt(compiled->arena, object_ref(plan)));
    *new = (struct instance){.name = compiled->signature->name, attrs, plan};
    return map_insert(&compiled->plans, &new->entry, kept_key, key.size);
}

/* A function that was replaced meanwhile does not get the plan of the old one, nor its
 * gradient. */
static struct status *keep_plan(const struct compilation *compilation, const struct origin *origin,
                                struct plan *plan)
{
    struct functions *functions = compilation->functions;
    struct wire_writer fingerprint = {0};
    struct compiled *compiled;

    attrs_fingerprint(compilation->attrs, origin->signature, &fingerprint);
    pthread_mutex_lock(&functions->lock);
    struct status *status = wire_writer_status(&fingerprint);
    if (!status)
        status = find_or_add(functions, compilation->name, &compiled);
    if (!status && compiled->signature == origin->signature &&
        (origin->function || origin->removals == functions->removals))
        status = add_instance(compiled, buffer_span(&fingerprint.own), origin->attrs, plan);
    pthread_mutex_unlock(&functions->lock);
    wire_writer_done(&fingerprint);
    return status;
}

struct plan *functions_find_plan(struct functions *functions, const char *name, struct attrs attrs)
{
    struct wire_writer fingerprint = {0};
    struct instance *instance = NULL;

    pthread_mutex_lock(&functions->lock);
    struct compiled *compiled = find(functions, name);
    if (compiled)
        attrs_fingerprint(attrs, compiled->signature, &fingerprint);
    if (compiled && !fingerprint.own.failure) {
        struct span key = buffer_span(&fingerprint.own);

        instance = MAP_FIND(&compiled->plans, key.data, key.size, struct instance, entry);
    }
    struct plan *plan = instance ? object_ref(instance->plan) : NULL;
    pthread_mutex_unlock(&functions->lock);
    wire_writer_done(&fingerprint);
    return plan;
}

static struct status *compile(const struct compilation *compilation, struct plan **plan)
{
    struct origin origin;
    struct plan *new = NULL;
    struct arena *home;

    if ((*plan =
             functions_find_plan(compilation->functions, compilation->name, compilation->attrs)))
        return NULL;
    TRY(arena_new(&home));
    struct status *status = compile_in(compilation, home, &origin, &new);
    if (!status)
        status = keep_plan(compilation, &origin, new);
    object_unref(home);
    if (status)
        object_unref(new);
    else
        *plan = new;
    return status;
}

static void run_compilation(struct job *job)
{
    struct compilation *compilation = CONTAINER_OF(job, struct compilation, job);
    struct functions *functions = compilation->functions;
    struct plan *plan = NULL;
    struct status *status = compile(compilation, &plan);

    pthread_mutex_lock(&functions->lock);
    list_remove(&compilation->link);
    pthread_mutex_unlock(&functions->lock);
    LIST_EACH (follower, &compilation->followers, struct compilation, link)
        functions_compile(follower);
    compilation->done(compilation, status, plan);
}

void functions_compile(struct compilation *compilation)
{
    struct functions *functions = compilation->functions;
    struct pool *pool = functions->device->slow_pool;
    struct compilation *leader = NULL;

    compilation->job.run = run_compilation;
    list_init(&compilation->followers);
    pthread_mutex_lock(&functions->lock);
    LIST_EACH (other, &functions->under_way, struct compilation, link)
        leader = string_equal(other->name, compilation->name) ? other : leader;
    list_append(leader ? &leader->followers : &functions->under_way, &compilation->link);
    pthread_mutex_unlock(&functions->lock);
    if (!leader)
        pool_submit_urgent(pool, &compilation->job);
}

bool functions_remove(struct functions *functions, const char *name)
{
    pthread_mutex_lock(&functions->lock);
    struct compiled *compiled = find(functions, name);
    if (compiled)
        forget(functions, compiled);
    /* Any of the gradients may have been derived from it. */
    if ((compiled = find(functions, GRADIENT_OP)))
        forget(functions, compiled);
    bool removed = library_remove(functions->library, name);
    functions->removals++;
    pthread_mutex_unlock(&functions->lock);
    return removed;
}

struct status *functions_compile_graph(struct functions *functions, const Tensorflow__GraphDef *def,
                                       struct arena *home, struct plan **plan)
{
    struct graph graph;

    TRY(check_for_missing_ops(functions->device, functions->library, def->node, def->n_node));
    TRY(graph_from_def(home, def, functions->library, &graph));
    return plan_compile(functions->device, &graph, home, true, plan);
}

/* In an image */

static void save_function(struct image_writer *writer, void *function)
{
    image_put_message(writer, function);
}

static void save_instance(struct image_writer *writer, void *item)
{
    const struct instance *instance = item;
    Tensorflow__NameAttrList call = TENSORFLOW__NAME_ATTR_LIST__INIT;

    call.name = (char *)instance->name;
    call.attr = instance->attrs.entries;
    call.n_attr = instance->attrs.count;
    image_put_message(writer, &call);
    memories_put(writer, instance->plan->memories);
}

void functions_put(struct image_writer *writer, struct functions *functions)
{
    Tensorflow__FunctionDefLibrary all, gradients = TENSORFLOW__FUNCTION_DEF_LIBRARY__INIT;

    pthread_mutex_lock(&functions->lock);
    if (image_check(writer,
                    library_list(functions->library, image_writer_scope(writer)->arena, &all))) {
        for (size_t i = 0; i < all.n_function; i++)
            image_put_item(writer, save_function, all.function[i]);
        image_end_list(writer);
        gradients.gradient = all.gradient;
        gradients.n_gradient = all.n_gradient;
        image_put_message(writer, &gradients);
    }
    MAP_EACH (compiled, &functions->compiled, struct compiled, entry)
        MAP_EACH (instance, &compiled->plans, struct instance, entry)
            if (instance->plan->memories)
                image_put_item(writer, save_instance, instance);
    image_end_list(writer);
    pthread_mutex_unlock(&functions->lock);
}

/* Each has a home of its own, so that removing it frees it. */
static struct status *load_function(struct image_reader *reader, void *library)
{
    Tensorflow__FunctionDef *function;
    struct arena *home;

    TRY(image_new_home(reader, &home));
    TRY(image_get_message(reader, home, &tensorflow__function_def__descriptor, &function));
    return library_add(library, function, home);
}

static struct status *load_instance(struct image_reader *reader, void *functions)
{
    struct arena *scratch = image_reader_scope(reader)->arena;
    Tensorflow__NameAttrList *call;
    struct plan *plan;

    TRY(image_get_message(reader, scratch, &tensorflow__name_attr_list__descriptor, &call));
    TRY(compile(&(struct compilation){functions, call->name, ATTRS_OF(call)}, &plan));
    TRY(arena_adopt(scratch, plan));
    return memories_get(reader, plan->memories);
}

struct status *functions_get(struct image_reader *reader, struct functions *functions)
{
    Tensorflow__FunctionDefLibrary *gradients;
    struct arena *home;

    TRY(image_get_list(reader, load_function, functions->library));
    TRY(image_new_home(reader, &home));
    TRY(image_get_message(reader, home, &tensorflow__function_def_library__descriptor, &gradients));
    TRY(library_add_all(functions->library, gradients, home));
    return image_get_list(reader, load_instance, functions);
}
