#include "master/compiled_step.h"

#include "base/memory.h"
#include "graph/partition.h"
#include "proto/worker.pb-c.h"

/* It lives in the operation's arena. */
struct routine_build {
    struct operation *operation;
    const Tensorflow__CallableOptions *signature;
    bool is_partial;
    struct span key;
    struct routine **routine;
    continuation *next;
    void *context;
    struct job job;
};

static struct session_name local_session(const struct master_session *session)
{
    return (struct session_name){session->handle, true, session->connection};
}

/* Closing a session deletes its graphs with it. */
static void deregister(const struct routine *routine)
{
    struct master_session *session = routine->session;
    struct session_name name = local_session(session);
    Tensorflow__DeregisterGraphRequest request = TENSORFLOW__DEREGISTER_GRAPH_REQUEST__INIT;

    request.session_handle = session->handle;
    request.create_worker_session_called = true;
    for (size_t i = 0; i < routine->part_count; i++)
        if ((request.graph_handle = routine->parts[i].handle))
            master_send_chore(session->master, routine->parts[i].task,
                              WORKER_METHOD("DeregisterGraph"), &request);
    if (routine->local)
        object_unref(
            sessions_deregister(session->master->worker->sessions, &name, routine->local->handle));
}

static void routine_destroy(void *self)
{
    struct routine *routine = self;

    if (!routine->session->is_closed)
        deregister(routine);
    for (size_t i = 0; i < routine->part_count; i++)
        mem_free(routine->parts[i].handle);
    object_unref(routine->local);
    object_unref(routine->arena);
    object_unref(routine->session);
    mem_free(routine);
}

static bool uses_functions(const struct graph *graph)
{
    for (const struct node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        for (size_t i = 0; i < node->signature->n_attr; i++)
            if (strstr(node->signature->attr[i]->type, "func"))
                return true;
        if (node->calls_function)
            return true;
    }
    return false;
}

/* The task keeps a copy, since the rest of what a compilation makes is much larger. */
static struct status *register_here(struct routine *routine, const Tensorflow__GraphDef *def)
{
    struct session_name name = local_session(routine->session);
    Tensorflow__GraphDef *copy;
    struct arena *home;

    TRY(arena_new(&home));
    struct status *status = message_copy(home, def, &copy);
    if (!status)
        status = sessions_register(routine->session->master->worker->sessions, &name, home, copy,
                                   &routine->local);
    object_unref(home);
    return status;
}

static struct status *take_handle(void *context, struct wire_reader reply)
{
    struct routine_part *part = context;
    Tensorflow__RegisterGraphResponse *response;
    struct arena *arena;

    TRY(arena_new(&arena));
    struct status *status =
        message_decode(arena, &tensorflow__register_graph_response__descriptor, reply, &response);
    if (!status && !(part->handle = mem_strdup(response->graph_handle)))
        status = status_no_memory();
    object_unref(arena);
    return status;
}

static void register_there(struct operation *operation, struct routine *routine,
                           const struct cluster_task *task, Tensorflow__GraphDef *def)
{
    Tensorflow__RegisterGraphRequest request = TENSORFLOW__REGISTER_GRAPH_REQUEST__INIT;
    struct routine_part *part = &routine->parts[routine->part_count++];
    struct wire_writer message = {0};

    part->task = task;
    request.session_handle = routine->session->handle;
    request.create_worker_session_called = true;
    request.graph_def = def;
    request.graph_options = routine->session->config->graph_options;
    request.config_proto = bytes_of_span(routine->session->encoded_config);
    request.collective_graph_key = routine->collective_key;
    message_encode(&message, &request);
    operation_call(operation,
                   &(struct errand){task, WORKER_METHOD("RegisterGraph"), .answered = take_handle,
                                    .context = part},
                   &message);
}

static struct status *register_parts(struct operation *operation, struct routine *routine,
                                     struct arena *scratch, const struct client_graph *whole,
                                     uint64_t serial)
{
    const struct roster *roster = &routine->session->roster;
    struct partitioning partitioning = {roster->devices, roster->device_count, .serial = serial};
    struct part *parts;
    size_t count;

    TRY(graph_partition(scratch, &routine->extract.graph, &partitioning, &parts, &count));
    ARENA_TRY(routine->arena, routine->parts, count);
    for (const struct part *part = parts; part < parts + count; part++) {
        const struct roster_task *owner = roster->owners[part->device - roster->devices];
        Tensorflow__GraphDef *def;

        TRY(graph_to_def(scratch, &part->graph, &def));
        def->versions = whole->def.versions;
        def->library = uses_functions(&part->graph) ? whole->def.library : NULL;
        if (owner == roster->tasks)
            TRY(register_here(routine, def));
        else
            register_there(operation, routine, &owner->task, def);
    }
    return NULL;
}

static int64_t collective_key_of(const Tensorflow__CallableOptions *signature)
{
    const Tensorflow__RunOptions *options = signature->run_options;

    return options && options->experimental ? options->experimental->collective_graph_key : 0;
}

static struct status *fill(struct routine_build *compilation, struct routine *routine,
                           struct arena *scratch)
{
    struct master_session *session = routine->session;
    struct client_graph *whole = master_session_graph(session);
    uint64_t serial = ++session->serial;

    TRY(arena_adopt(scratch, whole));
    TRY(arena_new(&routine->arena));
    TRY(message_copy(routine->arena, compilation->signature, &routine->signature));
    routine->signature->run_options = NULL;
    TRY(extract_graph(routine->arena, scratch, whole, routine->signature, session->roster.devices,
                      serial, &routine->extract));
    routine->collective_key = collective_key_of(compilation->signature);
    if (!routine->collective_key)
        TRY(extract_collective_key(scratch, &routine->extract.graph, &routine->collective_key));
    TRY(register_parts(compilation->operation, routine, scratch, whole, serial));
    if (compilation->is_partial)
        return arena_adopt(routine->arena, object_ref(scratch));
    routine->extract.graph = (struct graph){0};
    return NULL;
}

static struct status *compile(struct routine_build *compilation)
{
    struct operation *operation = compilation->operation;
    struct routine *routine = mem_zalloc(1, sizeof *routine);
    struct arena *scratch;

    if (!routine)
        return status_no_memory();
    object_init(&routine->object, routine_destroy);
    routine->session = object_ref(operation->session);
    TRY(arena_adopt(operation->arena, routine));
    *compilation->routine = routine;
    operation->master->compilations++;

    TRY(arena_new(&scratch));
    struct status *status = fill(compilation, routine, scratch);
    object_unref(scratch);
    return status;
}

/* Steps that miss the cache together each compile, and the first to finish is kept. */
static void registered(void *context, struct status *status)
{
    struct routine_build *compilation = context;
    struct shelf *cache = &compilation->operation->session->routines;

    if (!status && shelf_count(cache) == cache->limit)
        object_unref(shelf_take_first(cache, NULL, NULL));
    if (!status)
        object_unref(shelf_add(cache, compilation->key, *compilation->routine));
    compilation->next(compilation->context, status);
}

static void run_compilation(struct job *job)
{
    struct routine_build *compilation = CONTAINER_OF(job, struct routine_build, job);

    operation_abort(compilation->operation, compile(compilation));
    operation_then(compilation->operation, registered, compilation);
}

static struct status *make_key(struct routine_build *compilation)
{
    Tensorflow__CallableOptions names = *compilation->signature;
    struct wire_writer key = {0};

    names.run_options = NULL;
    wire_write_varint(&key, compilation->is_partial);
    wire_write_varint(&key, (uint64_t)collective_key_of(compilation->signature));
    message_encode(&key, &names);
    return arena_take_array(compilation->operation->arena, &key.own, 1, &compilation->key.data,
                            &compilation->key.size);
}

void routine_get(struct operation *operation, const Tensorflow__CallableOptions *signature,
                 bool is_partial, struct routine **routine, continuation *next, void *context)
{
    struct routine_build *compilation = arena_alloc(operation->arena, 1, sizeof *compilation);

    if (!compilation) {
        next(context, arena_failure(operation->arena));
        return;
    }
    *compilation = (struct routine_build){operation,
                                          signature,
                                          is_partial,
                                          .routine = routine,
                                          .next = next,
                                          .context = context,
                                          .job.run = run_compilation};

    struct status *status = make_key(compilation);
    if (status)
        next(context, status);
    else if ((*routine = shelf_find(&operation->session->routines, compilation->key)))
        next(context, arena_adopt(operation->arena, *routine));
    else
        pool_submit_urgent(operation->master->worker->slow_pool, &compilation->job);
}
