/* The master's sessions in an image. A compiled step is kept as it is, since other tasks have its
 * parts, and another release might cut the graph differently. */
#include "task/image.h"
#include "base/memory.h"
#include "coordination/coordination.h"
#include "master/callables.h"

#define DEVICES_PER_TASK_MAX 65536

/* Compiled steps */

static void put_ports(struct image_writer *writer, const struct port *ports, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        image_put_bytes(writer, ports[i].key);
        image_put_number(writer, ports[i].dtype);
    }
}

static struct status *get_ports(struct image_reader *reader, struct arena *arena, size_t count,
                                struct port **ports)
{
    ARENA_TRY(arena, *ports, count);
    for (struct port *port = *ports; port < *ports + count; port++) {
        struct span key = image_get_bytes(reader);

        TRY(rendezvous_key_parse(key, &(struct rendezvous_key){0}));
        *port = (struct port){{arena_string(arena, key), key.size}, image_get_dtype(reader)};
        if (!port->key.data)
            return arena_failure(arena);
    }
    return NULL;
}

static void save_part(struct image_writer *writer, void *item)
{
    const struct remote_graph *part = item;

    image_put_string(writer, part->task->job);
    image_put_number(writer, part->task->index);
    image_put_string(writer, part->handle);
}

/* Reads a task's name. */
static struct status *get_task(struct image_reader *reader, const struct device_set *set,
                               struct task_devices **task)
{
    const char *job = image_get_string(reader);
    int index = (int)image_get_number(reader);

    for (*task = set->tasks + 1; *task < set->tasks + set->task_count; ++*task)
        if ((*task)->task.index == index && string_equal((*task)->task.job, job))
            return NULL;
    return failed_precondition("a session uses " TASK_FORMAT ", which is not in the cluster", job,
                               index);
}

static struct status *load_part(struct image_reader *reader, void *context)
{
    struct compiled_step *compiled = context;
    struct task_devices *task;

    TRY(get_task(reader, &compiled->session->device_set, &task));
    if (compiled->part_count == compiled->session->device_set.device_count)
        return image_malformed("compiled step");

    struct remote_graph *part = &compiled->parts[compiled->part_count++];
    *part = (struct remote_graph){&task->task, mem_strdup(image_get_string(reader))};
    return part->handle ? NULL : status_no_memory();
}

static const struct image_type master_session_image;

static void save_compiled(struct image_writer *writer, void *object)
{
    const struct compiled_step *compiled = object;

    image_put_object(writer, &master_session_image, compiled->session);
    image_put_message(writer, compiled->signature);
    image_put_number(writer, compiled->collective_key);
    image_put_number(writer, compiled->asked_key);
    image_put_number(writer, compiled->extract.graph.nodes || compiled->is_stale);
    put_ports(writer, compiled->extract.feeds, compiled->signature->n_feed);
    put_ports(writer, compiled->extract.fetches, compiled->signature->n_fetch);
    image_put_object(writer, &registered_graph_image, compiled->local);
    for (size_t i = 0; i < compiled->part_count; i++)
        image_put_item(writer, save_part, &compiled->parts[i]);
    image_end_list(writer);
}

static struct status *load_compiled(struct image_reader *reader, void **object)
{
    struct master_session *session;
    struct compiled_step *compiled;
    struct registered_graph *local;

    TRY(image_get_object(reader, &master_session_image, &session));
    TRY(compiled_step_new(session, &compiled));
    *object = compiled;
    TRY(arena_new(&compiled->arena));

    struct arena *arena = compiled->arena;
    TRY(image_get_message(reader, arena, &tensorflow__callable_options__descriptor,
                          &compiled->signature));
    compiled->collective_key = (int64_t)image_get_number(reader);
    compiled->asked_key = (int64_t)image_get_number(reader);
    compiled->is_stale = image_get_number(reader);
    TRY(get_ports(reader, arena, compiled->signature->n_feed, &compiled->extract.feeds));
    TRY(get_ports(reader, arena, compiled->signature->n_fetch, &compiled->extract.fetches));
    TRY(image_get_optional(reader, &registered_graph_image, &local));
    compiled->local = object_ref(local);
    ARENA_TRY(arena, compiled->parts, session->device_set.device_count);
    return image_get_list(reader, load_part, compiled);
}

static const struct image_type compiled_image = {"compiled_step", save_compiled, load_compiled};

static void save_cached(struct image_writer *writer, void *entry)
{
    image_put_object(writer, &compiled_image, ((struct catalog_entry *)entry)->object);
}

static struct status *get_compiled(struct image_reader *reader, struct master_session *session,
                                   struct compiled_step **compiled)
{
    TRY(image_get_object(reader, &compiled_image, compiled));
    return (*compiled)->session == session ? NULL : image_malformed("compiled step");
}

static struct status *load_cached(struct image_reader *reader, void *session)
{
    struct compiled_step *compiled;

    TRY(get_compiled(reader, session, &compiled));
    return compiled_step_cache(compiled);
}

/* Callables */

static void save_callable(struct image_writer *writer, void *item)
{
    const struct catalog_entry *entry = item;
    const struct callable *callable = entry->object;
    int64_t handle;

    memcpy(&handle, entry->key.data, sizeof handle);
    image_put_number(writer, handle);
    image_put_object(writer, &compiled_image, callable->compiled);
    image_put_number(writer, callable->options.trace_level);
    image_put_number(writer, callable->options.timeout_in_ms);
    image_put_number(writer, callable->options.output_partition_graphs);
}

static struct status *load_callable(struct image_reader *reader, void *session)
{
    Tensorflow__RunOptions options = TENSORFLOW__RUN_OPTIONS__INIT;
    int64_t handle = (int64_t)image_get_number(reader);
    struct compiled_step *compiled;

    TRY(get_compiled(reader, session, &compiled));
    options.trace_level = (int32_t)image_get_number(reader);
    options.timeout_in_ms = (int64_t)image_get_number(reader);
    options.output_partition_graphs = image_get_number(reader) != 0;
    return callable_add(compiled, &options, handle);
}

/* Sessions */

static void save_task(struct image_writer *writer, void *item)
{
    const struct task_devices *task = item;

    image_put_string(writer, task->task.job);
    image_put_number(writer, task->task.index);
    image_put_number(writer, task->device_count);
    for (size_t i = 0; i < task->device_count; i++)
        image_put_message(writer, task->devices[i]);
}

static struct status *load_task(struct image_reader *reader, void *set)
{
    struct task_devices *task;

    TRY(get_task(reader, set, &task));

    size_t count = image_get_below(reader, DEVICES_PER_TASK_MAX);
    ARENA_TRY(task->arena, task->devices, count);
    for (task->device_count = 0; task->device_count < count; task->device_count++)
        TRY(image_get_message(reader, task->arena, &tensorflow__device_attributes__descriptor,
                              &task->devices[task->device_count]));
    return NULL;
}

static struct status *get_tasks(struct image_reader *reader, struct master_session *session)
{
    struct cluster_spec *cluster;
    struct cluster_task self = {arena_string(session->arena, span_of(image_get_string(reader)))};

    if (!self.job)
        return arena_failure(session->arena);
    self.index = (int)image_get_number(reader);
    self.address = "";
    TRY(image_get_optional(reader, &cluster_image, &cluster));
    TRY(arena_adopt(session->arena, object_ref(cluster)));
    session->cluster = cluster ? cluster : session->master->task->cluster;
    TRY(master_session_choose_tasks(session, self));
    TRY(image_get_list(reader, load_task, &session->device_set));
    return master_session_take_devices(session);
}

/* Without what is in its catalogs, which refers to it. */
static void save_session(struct image_writer *writer, void *object)
{
    struct master_session *session = object;
    const struct device_set *set = &session->device_set;
    struct client_graph *graph = master_session_graph(session);

    image_put_bytes(writer, session->config.encoded);
    image_put_bytes(writer, KEY_OF(session->handle));
    image_put_number(writer, session->config.timeout_ms);
    image_put_number(writer, session->serial);
    client_state_put(writer, session->master->task->clients, &session->client);
    image_put_object(writer, &enrolment_image, session->enrolment);
    image_put_string(writer, set->tasks[0].task.job);
    image_put_number(writer, set->tasks[0].task.index);
    cluster_put(writer, session->cluster);
    for (size_t i = 1; i < set->task_count; i++)
        image_put_item(writer, save_task, &set->tasks[i]);
    image_end_list(writer);
    client_graph_put(writer, graph);
    object_unref(graph);
}

static struct status *load_session(struct image_reader *reader, void **object)
{
    const struct image_scope *scope = image_reader_scope(reader);
    Tensorflow__SessionConfig *config;
    struct master_session *session;

    TRY(image_get_message(reader, scope->arena, &tensorflow__session_config__descriptor, &config));
    TRY(master_session_new(task_feature(scope->task, &master_feature), config, &session));
    *object = session;
    image_get_exactly(reader, session->handle, sizeof session->handle);
    session->handle[sizeof session->handle - 1] = '\0';
    session->config.timeout_ms = (int64_t)image_get_number(reader);
    session->serial = image_get_number(reader);
    client_state_get(reader, scope->task->clients, &session->client);
    TRY(image_get_optional(reader, &enrolment_image, &session->enrolment));
    TRY(arena_adopt(session->arena, object_ref(session->enrolment)));
    TRY(get_tasks(reader, session));
    return client_graph_get(reader, master_session_placement(session),
                            session->config.keeps_control_flow, &session->graph);
}

static const struct image_type master_session_image = {"master_session", save_session,
                                                       load_session};

static void save_open(struct image_writer *writer, void *entry)
{
    struct master_session *session = ((struct catalog_entry *)entry)->object;

    image_put_object(writer, &master_session_image, session);
    image_put_catalog(writer, &session->compiled_steps, save_cached);
    image_put_catalog(writer, &session->callables, save_callable);
    if (catalog_count(&session->partial_runs))
        image_note_gap(writer, status_new(STATUS_UNAVAILABLE,
                                          "the session %s has a partial run that is unfinished",
                                          session->handle));
}

void master_save(void *self, struct image_writer *writer)
{
    image_put_catalog(writer, &((struct master *)self)->sessions, save_open);
    request_ids_put(writer, &((struct master *)self)->request_ids);
}

static struct status *load_open(struct image_reader *reader, void *self)
{
    struct catalog *sessions = &((struct master *)self)->sessions;
    struct master_session *session;

    TRY(image_get_object(reader, &master_session_image, &session));

    struct master_session *namesake = catalog_get(sessions, span_of(session->handle));
    object_unref(namesake);
    if (namesake)
        return image_malformed("list of sessions");
    TRY(catalog_add(sessions, span_of(session->handle), session));
    session->has_worker_sessions = true;
    TRY(image_get_list(reader, load_cached, session));
    return image_get_list(reader, load_callable, session);
}

struct status *master_load(void *self, struct image_reader *reader)
{
    TRY(image_get_list(reader, load_open, self));
    request_ids_get(reader, &((struct master *)self)->request_ids);
    return NULL;
}

static bool is_stale(void *compiled, UNUSED void *context)
{
    return ((struct compiled_step *)compiled)->is_stale;
}

struct status *master_drop_stale(void *self)
{
    struct master_session **sessions;
    struct arena *arena;
    size_t count = 0;

    TRY(arena_new(&arena));

    struct status *status =
        catalog_list(&((struct master *)self)->sessions, arena, &sessions, &count);
    for (size_t i = 0; i < count; i++)
        catalog_drop(&sessions[i]->compiled_steps, is_stale, NULL);
    object_unref(arena);
    return status;
}
