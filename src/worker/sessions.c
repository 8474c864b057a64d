#include "worker/worker.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"
#include "base/memory.h"
#include "task/core.h"

struct sessions {
    const struct worker *worker;
    pthread_mutex_t lock;
    struct map sessions, graphs; /* each holds a reference */
    int64_t last_used;
};

static void session_destroy(void *self)
{
    object_unref(((struct session *)self)->arena);
}

static struct status *add_device(const struct worker *worker, struct session *session,
                                 const char *job)
{
    struct device fields = {.name = arena_printf(session->arena, "%s/device:CPU:0", session->task),
                            .resources = worker->resources,
                            .storage = worker->storage,
                            .pool = worker->pool,
                            .slow_pool = worker->slow_pool,
                            .stalls = worker->stalls,
                            .find_kernel = worker->find_kernel};

    if (!fields.name)
        return arena_failure(session->arena);
    if (session->isolated) {
        TRY(resources_new(job, &fields.resources));
        TRY(arena_adopt(session->arena, fields.resources));
    }
    TRY(device_new(&fields, &session->device));
    return arena_adopt(session->arena, session->device);
}

static struct status *make_session(const struct worker *worker, const struct session_spec *spec,
                                   struct arena *arena, struct session **session)
{
    const char *job = spec->cluster ? spec->job : worker->job;
    struct session *new;

    ARENA_TRY(arena, new, 1);
    *new =
        (struct session){.handle = arena_string(arena, span_of(spec->handle)),
                         .task = spec->cluster ? arena_printf(arena, "/job:%s/replica:%d/task:%d",
                                                              job, spec->replica, spec->index)
                                               : worker->task,
                         .master = arena_string(arena, span_of(spec->master ? spec->master : "")),
                         .cluster = spec->cluster ? spec->cluster : worker->cluster,
                         .isolated = spec->isolated,
                         .created = clock_now(),
                         .arena = arena,
                         .master_incarnation = spec->master_incarnation,
                         .last_used = clock_now(),
                         .connection = spec->connection};
    object_init(&new->object, session_destroy);
    list_init(&new->graphs);
    new->is_eager = spec->is_eager;
    new->collective_leader =
        arena_string(arena, span_of(spec->collective_leader ? spec->collective_leader : ""));
    if (!new->handle || !new->task || !new->master || !new->collective_leader)
        return arena_failure(arena);
    TRY(arena_adopt(arena, object_ref(new->cluster)));
    new->device = object_ref(spec->device);
    TRY(new->device ? arena_adopt(arena, new->device) : add_device(worker, new, job));
    *session = new;
    return NULL;
}

struct status *session_new(const struct worker *worker, const struct session_spec *spec,
                           struct session **session)
{
    struct arena *arena;

    TRY(arena_new(&arena));
    struct status *status = make_session(worker, spec, arena, session);
    if (status)
        object_unref(arena);
    return status;
}

struct status *sessions_new(const struct worker *worker, struct sessions **sessions)
{
    struct sessions *new = mem_zalloc(1, sizeof *new);

    if (!new)
        return status_no_memory();
    new->worker = worker;
    pthread_mutex_init(&new->lock, NULL);
    *sessions = new;
    return NULL;
}

static void lock_for_use(struct sessions *sessions)
{
    pthread_mutex_lock(&sessions->lock);
    sessions->last_used = clock_now();
}

static struct session *find_session(struct sessions *sessions, const char *handle)
{
    return MAP_FIND(&sessions->sessions, handle, strlen(handle), struct session, entry);
}

/* Takes a session and its graphs out of the table. They can be large, so release_removed frees
 * them after the lock is dropped. */
static void remove_session(struct sessions *sessions, struct session *session, struct list *removed)
{
    map_remove(&sessions->sessions, &session->entry);
    LIST_EACH (graph, &session->graphs, struct registered_graph, link)
        map_remove(&sessions->graphs, &graph->entry);
    list_append(removed, &session->link);
}

static size_t release_removed(struct list *removed)
{
    size_t count = 0;

    LIST_EACH (session, removed, struct session, link) {
        LIST_EACH (graph, &session->graphs, struct registered_graph, link)
            object_unref(graph);
        object_unref(session);
        count++;
    }
    return count;
}

void sessions_free(struct sessions *sessions)
{
    struct list removed = LIST_INIT(removed);

    if (!sessions)
        return;
    MAP_EACH (session, &sessions->sessions, struct session, entry)
        remove_session(sessions, session, &removed);
    release_removed(&removed);
    pthread_mutex_destroy(&sessions->lock);
    mem_free(sessions);
}

/* Takes a reference of its own. */
static struct status *insert_session(struct sessions *sessions, struct session *session)
{
    TRY(steps_check_serving(sessions->worker->steps));
    if (find_session(sessions, session->handle))
        return invalid_argument("the session %s exists already", session->handle);
    if (map_count(&sessions->sessions) >= SESSIONS_MAX)
        return status_new(STATUS_RESOURCE_EXHAUSTED, "%d sessions are open, which is the limit",
                          SESSIONS_MAX);
    TRY(map_insert(&sessions->sessions, &session->entry, session->handle, strlen(session->handle)));
    session->was_listed = true;
    object_ref(session);
    return NULL;
}

struct status *sessions_create(struct sessions *sessions, const struct session_spec *spec)
{
    struct list removed = LIST_INIT(removed);
    struct session *session;

    if (!spec->handle[0])
        return invalid_argument("Session must be non-empty.");
    TRY(session_new(sessions->worker, spec, &session));

    lock_for_use(sessions);
    struct status *status = insert_session(sessions, session);
    if (!status && session->master[0])
        MAP_EACH (other, &sessions->sessions, struct session, entry)
            if (other->master_incarnation != session->master_incarnation &&
                string_equal(other->master, session->master))
                remove_session(sessions, other, &removed);
    pthread_mutex_unlock(&sessions->lock);
    release_removed(&removed);
    object_unref(session);
    return status;
}

void sessions_delete(struct sessions *sessions, const char *handle)
{
    struct list removed = LIST_INIT(removed);

    lock_for_use(sessions);
    struct session *session = find_session(sessions, handle);
    if (session)
        remove_session(sessions, session, &removed);
    pthread_mutex_unlock(&sessions->lock);
    release_removed(&removed);
}

/* Clients recover from ABORTED by making a new session. */
static struct status *no_such_session(const char *handle)
{
    return status_new(STATUS_ABORTED,
                      "Session handle is not found: %s. Possibly this worker just restarted.",
                      handle);
}

static bool must_exist(const struct session_name *name)
{
    return name->was_created && name->handle[0];
}

/* A reference to the session, or to a new one that is not in the table yet. */
static struct status *session_for_graph(struct sessions *sessions, const struct session_name *name,
                                        struct session **session)
{
    lock_for_use(sessions);
    *session = object_ref(find_session(sessions, name->handle));
    pthread_mutex_unlock(&sessions->lock);
    if (*session)
        return NULL;
    if (must_exist(name))
        return no_such_session(name->handle);
    TRY(session_new(sessions->worker, &(struct session_spec){.handle = name->handle}, session));
    (*session)->implicit = true;
    return NULL;
}

static void graph_destroy(void *self)
{
    struct registered_graph *graph = self;

    object_unref(graph->plan);
    object_unref(graph->functions);
    object_unref(graph->session);
    mem_free(graph);
}

static struct status *compile(struct registered_graph *graph, struct arena *arena,
                              const Tensorflow__GraphDef *def)
{
    struct library *library;

    TRY(library_new(&library));
    struct status *status = functions_new(graph->session->device, library, &graph->functions);
    object_unref(library);
    TRY(status);
    TRY(library_add_all(library, def->library, arena));
    return functions_compile_graph(graph->functions, def, arena, &graph->plan);
}

static struct status *insert_graph(struct sessions *sessions, const struct session_name *name,
                                   struct registered_graph *graph)
{
    struct session *session = find_session(sessions, name->handle);

    if (!session && !graph->session->implicit)
        return no_such_session(name->handle); /* deleted while the graph was compiled */
    if (!session) {
        session = graph->session;
        TRY(session->was_listed ? no_such_session(name->handle)
                                : insert_session(sessions, session));
    }
    TRY(map_insert(&sessions->graphs, &graph->entry, graph->handle, strlen(graph->handle)));
    graph->owner = session;
    list_append(&session->graphs, &graph->link);
    session->graph_count++;
    session->last_used = sessions->last_used;
    session->connection = name->connection;
    object_ref(graph);
    return NULL;
}

struct status *sessions_register(struct sessions *sessions, const struct session_name *name,
                                 struct arena *arena, const Tensorflow__GraphDef *def,
                                 struct registered_graph **graph)
{
    struct registered_graph *new = mem_zalloc(1, sizeof *new);

    if (!new)
        return status_no_memory();
    object_init(&new->object, graph_destroy);
    /* Not a count, which would start again after a restart. */
    snprintf(new->handle, sizeof new->handle, "%016" PRIx64, random_id());

    struct status *status = session_for_graph(sessions, name, &new->session);
    if (!status && !(status = compile(new, arena, def))) {
        lock_for_use(sessions);
        status = insert_graph(sessions, name, new);
        pthread_mutex_unlock(&sessions->lock);
    }
    if (status)
        object_unref(new);
    else
        *graph = new;
    return status;
}

static struct status *find_graph(struct sessions *sessions, const struct session_name *name,
                                 const char *handle, struct registered_graph **graph)
{
    struct registered_graph *found =
        MAP_FIND(&sessions->graphs, handle, strlen(handle), struct registered_graph, entry);

    if (found && (!must_exist(name) || string_equal(found->owner->handle, name->handle))) {
        found->owner->last_used = sessions->last_used;
        found->owner->connection = name->connection;
        *graph = found;
        return NULL;
    }
    if (must_exist(name) && !find_session(sessions, name->handle))
        return no_such_session(name->handle);
    return status_new(STATUS_ABORTED,
                      "Graph handle is not found: %s. Possibly this worker just restarted.",
                      handle);
}

struct status *sessions_deregister(struct sessions *sessions, const struct session_name *name,
                                   const char *handle)
{
    struct list removed = LIST_INIT(removed);
    struct registered_graph *graph = NULL;

    lock_for_use(sessions);
    struct status *status = find_graph(sessions, name, handle, &graph);
    if (!status) {
        map_remove(&sessions->graphs, &graph->entry);
        list_remove(&graph->link);
        if (--graph->owner->graph_count == 0 && graph->owner->implicit)
            remove_session(sessions, graph->owner, &removed);
    }
    pthread_mutex_unlock(&sessions->lock);
    object_unref(graph);
    release_removed(&removed);
    return status;
}

struct status *sessions_find_graph(struct sessions *sessions, const struct session_name *name,
                                   const char *handle, struct registered_graph **graph)
{
    lock_for_use(sessions);
    struct status *status = find_graph(sessions, name, handle, graph);
    if (!status) {
        object_ref(*graph);
        (*graph)->owner->step_count++;
    }
    pthread_mutex_unlock(&sessions->lock);
    return status;
}

static struct status *list_locked(struct sessions *sessions, struct arena *arena,
                                  struct listed_session **list, size_t *count)
{
    struct listed_session *items;
    size_t used = 0;

    ARENA_TRY(arena, items, map_count(&sessions->sessions));
    MAP_EACH (session, &sessions->sessions, struct session, entry) {
        TRY(arena_adopt(arena, object_ref(session)));
        items[used++] = (struct listed_session){session, session->graph_count, session->step_count,
                                                clock_now() - session->last_used};
    }
    *list = items;
    *count = used;
    return NULL;
}

struct status *sessions_list(struct sessions *sessions, struct arena *arena,
                             struct listed_session **list, size_t *count)
{
    pthread_mutex_lock(&sessions->lock);
    struct status *status = list_locked(sessions, arena, list, count);
    pthread_mutex_unlock(&sessions->lock);
    return status;
}

size_t sessions_count(struct sessions *sessions)
{
    pthread_mutex_lock(&sessions->lock);
    size_t count = map_count(&sessions->sessions);
    pthread_mutex_unlock(&sessions->lock);
    return count;
}

int64_t sessions_last_used(struct sessions *sessions)
{
    pthread_mutex_lock(&sessions->lock);
    int64_t last_used = sessions->last_used;
    pthread_mutex_unlock(&sessions->lock);
    return last_used;
}

/* A step holds a reference to its graph. */
static bool is_running(struct session *session)
{
    LIST_EACH (graph, &session->graphs, struct registered_graph, link)
        if (!object_is_unique(graph))
            return true;
    return false;
}

static struct client_trace trace_of(const struct session *session)
{
    return (struct client_trace){(uint64_t)session->master_incarnation, session->connection,
                                 session->last_used};
}

size_t sessions_expire(struct sessions *sessions, const struct expiry *expiry)
{
    struct list removed = LIST_INIT(removed);

    pthread_mutex_lock(&sessions->lock);
    MAP_EACH (session, &sessions->sessions, struct session, entry)
        if (expiry_is_due(expiry, trace_of(session)) && !is_running(session))
            remove_session(sessions, session, &removed);
    pthread_mutex_unlock(&sessions->lock);
    return release_removed(&removed);
}

bool sessions_have_client(struct sessions *sessions, const struct expiry *expiry)
{
    bool found = false;

    pthread_mutex_lock(&sessions->lock);
    MAP_EACH (session, &sessions->sessions, struct session, entry)
        found |= expiry_judge(expiry, trace_of(session)) == CLIENT_PRESENT;
    pthread_mutex_unlock(&sessions->lock);
    return found;
}
