#include "task/session.h"

static void session_destroy(void *self)
{
    object_unref(((struct session *)self)->arena);
}

struct status *task_device_new(const struct task *task, const char *name,
                               struct resources *resources, struct device **device)
{
    return device_new(&(struct device){.name = name,
                                       .resources = resources,
                                       .storage = task->storage,
                                       .pool = task->pool,
                                       .slow_pool = task->slow_pool,
                                       .stalls = task->stalls,
                                       .find_kernel = task->find_kernel},
                      device);
}

static struct status *add_device(struct session *session, const char *job)
{
    const char *name = arena_printf(session->arena, "%s/device:CPU:0", session->task_name);
    struct resources *resources = session->task->resources;

    if (!name)
        return arena_failure(session->arena);
    if (session->isolated) {
        TRY(resources_new(job, &resources));
        TRY(arena_adopt(session->arena, resources));
    }
    TRY(task_device_new(session->task, name, resources, &session->device));
    return arena_adopt(session->arena, session->device);
}

static struct status *make_session(const struct task *task, const struct session_spec *spec,
                                   struct arena *arena, struct session **session)
{
    const char *job = spec->cluster ? spec->job : task->job;
    const char *leader = spec->collective_leader ? spec->collective_leader : "";
    struct session *new;

    ARENA_TRY(arena, new, 1);
    *new = (struct session){.task = task,
                            .handle = arena_string(arena, span_of(spec->handle)),
                            .task_name = task->name,
                            .cluster = spec->cluster ? spec->cluster : task->cluster,
                            .device = spec->device,
                            .collective_leader = arena_string(arena, span_of(leader)),
                            .isolated = spec->isolated,
                            .is_eager = spec->is_eager,
                            .arena = arena};
    object_init(&new->object, session_destroy);
    if (spec->cluster)
        new->task_name =
            arena_printf(arena, "/job:%s/replica:%d/task:%d", job, spec->replica, spec->index);
    if (!new->handle || !new->task_name || !new->collective_leader)
        return arena_failure(arena);
    TRY(arena_adopt(arena, object_ref(new->cluster)));
    TRY(new->device ? arena_adopt(arena, object_ref(new->device)) : add_device(new, job));
    new->device->has_lenders = lenders_exist(task->lenders, new->cluster, new->task_name);
    *session = new;
    return NULL;
}

struct status *session_new(const struct task *task, const struct session_spec *spec,
                           struct session **session)
{
    struct arena *arena;

    TRY(arena_new(&arena));
    struct status *status = make_session(task, spec, arena, session);
    if (status)
        object_unref(arena);
    return status;
}

struct run_scope session_scope(const struct session *session, struct step *step,
                               struct functions *functions)
{
    return (struct run_scope){step, step_cancellation(step), step, session, functions};
}

/* Sets `source` to NULL for the session's own task. */
static struct status *find_source(const struct session *session, const struct rendezvous_key *key,
                                  const struct cluster_task **source)
{
    struct span task = device_task(key->sender);

    *source = NULL;
    if (span_equal(task, span_of(session->task_name)) ||
        (*source = cluster_spec_find(session->cluster, key->source.job, key->source.task)))
        return NULL;
    return invalid_argument("%s needs a tensor from %.*s, which is not in its cluster",
                            session->task_name, SPAN_ARGS(task));
}

void scope_receive(const struct run_scope *scope, const struct rendezvous_key *key,
                   struct receive *receive)
{
    const struct cluster_task *source;
    struct status *status = find_source(scope->session, key, &source);

    if (status)
        receive->done(receive, status, NULL);
    else if (source)
        pulls_receive(scope->session->task->pulls, source, key->incarnation, scope->rendezvous,
                      receive);
    else
        step_receive(scope->rendezvous, receive);
}

void scope_receive_group(const struct run_scope *scope, const struct rendezvous_key *key,
                         struct receive *const *receives, size_t count)
{
    const struct cluster_task *source;
    struct status *status = find_source(scope->session, key, &source);

    if (!status && source)
        pulls_receive_group(scope->session->task->pulls, source, scope->rendezvous, receives,
                            count);
    else
        for (size_t i = 0; i < count; i++)
            scope_receive(scope, key, receives[i]);
    object_unref(status);
}
