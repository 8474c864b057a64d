#include "master/compiled_step.h"

#include "base/memory.h"
#include "graph/partition.h"
#include "proto/worker.pb-c.h"

/* It lives in the group's arena. */
struct step_compilation {
    struct call_group *group;
    const Tensorflow__CallableOptions *signature;
    bool is_partial;
    struct span key;
    struct compiled_step **compiled;
    continuation *next;
    void *context;
    struct job job;
};

static struct session_name local_session(const struct master_session *session)
{
    return (struct session_name){session->handle, true, session->client.connection};
}

/* Closing a session deletes its graphs with it. */
static void deregister(const struct compiled_step *compiled)
{
    struct master_session *session = compiled->session;
    struct session_name name = local_session(session);
    Tensorflow__DeregisterGraphRequest request = TENSORFLOW__DEREGISTER_GRAPH_REQUEST__INIT;

    request.session_handle = session->handle;
    request.create_worker_session_called = true;
    for (size_t i = 0; i < compiled->part_count; i++)
        if ((request.graph_handle = compiled->parts[i].handle))
            master_send_chore(session->master, compiled->parts[i].task,
                              WORKER_METHOD("DeregisterGraph"), &request);
    if (compiled->local)
        object_unref(
            worker_deregister_graph(session->master->task, &name, compiled->local->handle));
}

static void compiled_step_destroy(void *self)
{
    struct compiled_step *compiled = self;

    if (!compiled->session->is_closed)
        deregister(compiled);
    for (size_t i = 0; i < compiled->part_count; i++)
        mem_free(compiled->parts[i].handle);
    object_unref(compiled->local);
    object_unref(compiled->arena);
    object_unref(compiled->session);
    mem_free(compiled);
}

struct status *compiled_step_new(struct master_session *session, struct compiled_step **compiled)
{
    struct compiled_step *new = mem_zalloc(1, sizeof *new);

    if (!new)
        return status_no_memory();
    object_init(&new->object, compiled_step_destroy);
    new->session = object_ref(session);
    *compiled = new;
    return NULL;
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
static struct status *register_here(struct compiled_step *compiled, const Tensorflow__GraphDef *def)
{
    struct session_name name = local_session(compiled->session);
    Tensorflow__GraphDef *copy;
    struct arena *home;

    TRY(arena_new(&home));
    struct status *status = message_copy(home, def, &copy);
    if (!status)
        status = worker_register_graph(compiled->session->master->task, &name, home, copy,
                                       &compiled->local);
    object_unref(home);
    return status;
}

static struct status *take_handle(void *context, struct wire_reader reply)
{
    struct remote_graph *part = context;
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

static void register_there(struct call_group *group, struct compiled_step *compiled,
                           const struct cluster_task *task, Tensorflow__GraphDef *def)
{
    Tensorflow__RegisterGraphRequest request = TENSORFLOW__REGISTER_GRAPH_REQUEST__INIT;
    Tensorflow__GraphOptions options;
    struct remote_graph *part = &compiled->parts[compiled->part_count++];
    struct wire_writer message = {0};

    part->task = task;
    request.session_handle = compiled->session->handle;
    request.create_worker_session_called = true;
    request.graph_def = def;
    if (compiled->session->config.fields->graph_options) {
        options = *compiled->session->config.fields->graph_options;
        options.enable_recv_scheduling = false; /* it needs start times on every node */
        request.graph_options = &options;
    }
    request.config_proto = bytes_of_span(compiled->session->config.encoded);
    request.collective_graph_key = compiled->collective_key;
    message_encode(&message, &request);
    call_group_add(group,
                   &(struct worker_call){task, WORKER_METHOD("RegisterGraph"),
                                         .answered = take_handle, .context = part},
                   &message);
}

static struct status *register_parts(struct call_group *group, struct compiled_step *compiled,
                                     struct arena *scratch, const struct client_graph *whole,
                                     uint64_t serial)
{
    const struct device_set *set = &compiled->session->device_set;
    const Tensorflow__GraphOptions *options = compiled->session->config.fields->graph_options;
    struct partitioning partitioning = {set->devices, set->device_count, .serial = serial,
                                        .sends_bfloat16 =
                                            options && options->enable_bfloat16_sendrecv};
    struct part *parts;
    size_t count;

    TRY(graph_partition(scratch, &compiled->extract.graph, &partitioning, &parts, &count));
    ARENA_TRY(compiled->arena, compiled->parts, count);
    for (const struct part *part = parts; part < parts + count; part++) {
        const struct task_devices *owner = set->owners[part->device - set->devices];
        Tensorflow__GraphDef *def;

        TRY(graph_to_def(scratch, &part->graph, &def));
        def->versions = whole->def.versions;
        def->library = uses_functions(&part->graph) ? whole->def.library : NULL;
        if (owner == set->tasks)
            TRY(register_here(compiled, def));
        else
            register_there(group, compiled, &owner->task, def);
    }
    return NULL;
}

static int64_t collective_key_of(const Tensorflow__CallableOptions *signature)
{
    const Tensorflow__RunOptions *options = signature->run_options;

    return options && options->experimental ? options->experimental->collective_graph_key : 0;
}

static struct status *fill(struct step_compilation *compilation, struct compiled_step *compiled,
                           struct arena *scratch)
{
    struct master_session *session = compiled->session;
    struct client_graph *whole = master_session_graph(session);
    uint64_t serial = ++session->serial;

    TRY(arena_adopt(scratch, whole));
    TRY(arena_new(&compiled->arena));
    TRY(message_copy(compiled->arena, compilation->signature, &compiled->signature));
    compiled->signature->run_options = NULL;
    TRY(extract_graph(compiled->arena, scratch, whole, compiled->signature,
                      session->device_set.devices, serial, &compiled->extract));
    compiled->collective_key = compiled->asked_key = collective_key_of(compilation->signature);
    if (!compiled->collective_key)
        TRY(extract_collective_key(scratch, &compiled->extract.graph, &compiled->collective_key));
    TRY(register_parts(compilation->group, compiled, scratch, whole, serial));
    if (compilation->is_partial)
        return arena_adopt(compiled->arena, object_ref(scratch));
    compiled->extract.graph = (struct graph){0};
    return NULL;
}

static struct status *compile(struct step_compilation *compilation)
{
    struct call_group *group = compilation->group;
    struct compiled_step *compiled;
    struct arena *scratch;

    TRY(compiled_step_new(group->session, &compiled));
    TRY(arena_adopt(group->arena, compiled));
    *compilation->compiled = compiled;
    group->master->compilations++;

    TRY(arena_new(&scratch));
    struct status *status = fill(compilation, compiled, scratch);
    object_unref(scratch);
    return status;
}

/* Steps that miss the cache together each compile, and the first to finish is kept. */
static void registered(void *context, struct status *status)
{
    struct step_compilation *compilation = context;

    if (!status)
        object_unref(catalog_add(&compilation->group->session->compiled_steps, compilation->key,
                                 *compilation->compiled));
    compilation->next(compilation->context, status);
}

static void run_compilation(struct job *job)
{
    struct step_compilation *compilation = CONTAINER_OF(job, struct step_compilation, job);

    call_group_abort(compilation->group, compile(compilation));
    call_group_then(compilation->group, registered, compilation);
}

static void write_key(struct wire_writer *key, Tensorflow__CallableOptions names, bool is_partial,
                      int64_t collective_key)
{
    names.run_options = NULL;
    wire_write_varint(key, is_partial);
    wire_write_varint(key, (uint64_t)collective_key);
    message_encode(key, &names);
}

struct status *compiled_step_cache(struct compiled_step *compiled)
{
    struct wire_writer key = {0};

    write_key(&key, *compiled->signature, compiled->is_stale, compiled->asked_key);

    struct status *status = wire_writer_status(&key);
    if (!status)
        status = catalog_add(&compiled->session->compiled_steps, buffer_span(&key.own), compiled);
    wire_writer_done(&key);
    return status;
}

static struct status *make_key(struct step_compilation *compilation)
{
    Tensorflow__CallableOptions names = *compilation->signature;
    struct wire_writer key = {0};

    if (names.n_feed_devices || names.n_fetch_devices)
        return unimplemented("feed_devices and fetch_devices are for local sessions only");
    TRY(refuse_debug_watches(names.run_options ? names.run_options->debug_options : NULL));
    write_key(&key, names, compilation->is_partial, collective_key_of(compilation->signature));
    return arena_take_array(compilation->group->arena, &key.own, 1, &compilation->key.data,
                            &compilation->key.size);
}

void compiled_step_get(struct call_group *group, const Tensorflow__CallableOptions *signature,
                       bool is_partial, struct compiled_step **compiled, continuation *next,
                       void *context)
{
    struct step_compilation *compilation = arena_alloc(group->arena, 1, sizeof *compilation);

    if (!compilation) {
        next(context, arena_failure(group->arena));
        return;
    }
    *compilation = (struct step_compilation){group,
                                             signature,
                                             is_partial,
                                             .compiled = compiled,
                                             .next = next,
                                             .context = context,
                                             .job.run = run_compilation};

    struct status *status = make_key(compilation);
    if (status)
        next(context, status);
    else if ((*compiled = catalog_get(&group->session->compiled_steps, compilation->key)))
        next(context, arena_adopt(group->arena, *compiled));
    else
        pool_submit_urgent(group->master->task->slow_pool, &compilation->job);
}
