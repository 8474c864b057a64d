/* The tables of sessions and of graphs. */
#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"
#include "base/log.h"
#include "base/memory.h"
#include "worker/internal.h"

#define SESSIONS_MAX 100000

/* Sessions */

static void worker_session_destroy(void *self)
{
    object_unref(((struct worker_session *)self)->session);
    mem_free(self);
}

/* With the change lock held, under which the table keeps it. */
static struct worker_session *borrow_session(struct worker *worker, const char *handle)
{
    struct worker_session *found = catalog_get(&worker->sessions, span_of(handle));

    object_unref(found);
    return found;
}

struct status *sessions_add(struct worker *worker, struct session *session,
                            const struct session_maker *maker, struct worker_session **added)
{
    size_t size = strlen(maker->master) + 1;

    if (borrow_session(worker, session->handle))
        return invalid_argument("the session %s exists already", session->handle);
    struct worker_session *new = mem_alloc(sizeof *new + size);
    if (!new)
        return status_no_memory();
    *new = (struct worker_session){
        .client = {.incarnation = maker->incarnation, .connection = maker->connection},
        .session = object_ref(session),
        .created = clock_now()};
    object_init(&new->client.object, worker_session_destroy);
    list_init(&new->graphs);
    memcpy(new->master, maker->master, size);
    clients_note_use(worker->task->clients, &new->client);

    struct status *status = catalog_add(&worker->sessions, span_of(session->handle), new);
    object_unref(new);
    if (!status)
        *added = new;
    return status;
}

/* With the change lock held. Returns the table's reference, or NULL if it had gone already. */
static struct registered_graph *take_graph(struct worker *worker, struct registered_graph *graph)
{
    graph->owner->graph_count -= !list_is_empty(&graph->link);
    list_remove(&graph->link);
    return catalog_take(&worker->graphs, span_of(graph->handle));
}

/* Consumes a session that has left the table, and frees its graphs. Accepts NULL. */
static void release_session(struct worker *worker, struct worker_session *session)
{
    while (session && session->graph_count) {
        pthread_mutex_lock(&worker->change_lock);
        struct registered_graph *first =
            LIST_FIRST(&session->graphs, struct registered_graph, link);
        struct registered_graph *taken = first ? take_graph(worker, first) : NULL;
        pthread_mutex_unlock(&worker->change_lock);
        object_unref(taken);
    }
    object_unref(session);
}

static size_t delete_sessions(struct worker *worker, bool (*is_due)(void *session, void *context),
                              void *context)
{
    struct list swept = LIST_INIT(swept);
    size_t count = 0;

    pthread_mutex_lock(&worker->change_lock);
    catalog_sweep(&worker->sessions, is_due, context, &swept);
    pthread_mutex_unlock(&worker->change_lock);
    for (struct worker_session *session; (session = catalog_next_swept(&swept)); count++)
        release_session(worker, session);
    return count;
}

static bool is_of_earlier_master(void *counted, void *context)
{
    const struct worker_session *session = counted;
    const struct session_maker *maker = context;

    return session->client.incarnation != maker->incarnation &&
           string_equal(session->master, maker->master);
}

struct status *worker_create_session(const struct task *task, const struct session_spec *spec,
                                     const struct session_maker *maker)
{
    struct worker *worker = worker_of(task);
    struct worker_session *added;
    struct session *session;

    if (!spec->handle[0])
        return invalid_argument("Session must be non-empty.");
    TRY(steps_check_serving(task->steps));
    TRY(session_new(task, spec, &session));

    pthread_mutex_lock(&worker->change_lock);
    struct status *status = steps_check_serving(task->steps);
    if (!status)
        status = sessions_add(worker, session, maker, &added);
    pthread_mutex_unlock(&worker->change_lock);
    object_unref(session);
    if (!status && maker->master[0])
        delete_sessions(worker, is_of_earlier_master, (void *)maker);
    return status;
}

void worker_delete_session(const struct task *task, const char *handle)
{
    struct worker *worker = worker_of(task);

    clients_note_use(task->clients, NULL);
    pthread_mutex_lock(&worker->change_lock);
    struct worker_session *session = catalog_take(&worker->sessions, span_of(handle));
    pthread_mutex_unlock(&worker->change_lock);
    release_session(worker, session);
}

size_t worker_session_count(const struct task *task)
{
    return catalog_count(&worker_of(task)->sessions);
}

/* A step holds a reference to its graph. */
static bool is_running(const struct worker_session *session)
{
    LIST_EACH (graph, &session->graphs, struct registered_graph, link)
        if (!object_is_unique(graph))
            return true;
    return false;
}

static bool is_abandoned(void *counted, void *patience)
{
    const struct worker_session *session = counted;

    return clients_has_abandoned(session->session->task->clients, &session->client,
                                 *(int64_t *)patience) &&
           !is_running(session);
}

void sessions_expire(void *self, int64_t patience)
{
    size_t count = patience ? delete_sessions(self, is_abandoned, &patience) : 0;

    if (count)
        log_info("dropped %zu sessions of clients that have gone", count);
}

struct status *sessions_init(void *self, struct task *task,
                             UNUSED const struct task_options *options)
{
    struct worker *worker = self;

    worker->task = task;
    pthread_mutex_init(&worker->change_lock, NULL);
    catalog_init_limited(&worker->sessions, SESSIONS_MAX, "sessions are open");
    catalog_init(&worker->graphs, CATALOG_UNBOUNDED);
    return NULL;
}

/* Otherwise calls still come, and must find the task stopping rather than their graphs gone. */
void sessions_stop(void *self)
{
    if (task_of(self)->lives_elsewhere)
        delete_sessions(self, NULL, NULL);
}

void sessions_done(void *self)
{
    struct worker *worker = self;

    delete_sessions(worker, NULL, NULL);
    catalog_done(&worker->sessions);
    catalog_done(&worker->graphs);
    pthread_mutex_destroy(&worker->change_lock);
}

/* Graphs */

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

static void graph_destroy(void *self)
{
    struct registered_graph *graph = self;

    object_unref(graph->plan);
    object_unref(graph->functions);
    object_unref(graph->session);
    object_unref(graph->owner);
    mem_free(graph);
}

struct status *graph_new(struct registered_graph **graph)
{
    struct registered_graph *new = mem_zalloc(1, sizeof *new);

    if (!new)
        return status_no_memory();
    object_init(&new->object, graph_destroy);
    /* Not a count, which would start again after a crash. */
    snprintf(new->handle, sizeof new->handle, "%016" PRIx64, random_id());
    *graph = new;
    return NULL;
}

static struct status *compile(struct registered_graph *graph, struct arena *arena,
                              const Tensorflow__GraphDef *def)
{
    graph->def = def;
    TRY(functions_new_empty(graph->session->device, &graph->functions));
    TRY(library_add_all(functions_library(graph->functions), def->library, arena));
    return functions_compile_graph(graph->functions, def, arena, &graph->plan);
}

struct status *session_add_graph(struct worker *worker, struct worker_session *owner,
                                 struct registered_graph *graph)
{
    graph->owner = object_ref(owner);
    TRY(catalog_add(&worker->graphs, span_of(graph->handle), graph));
    list_append(&owner->graphs, &graph->link);
    owner->graph_count++;
    return NULL;
}

/* With the change lock held. `is_first` if there was no session when compiling began. */
static struct status *add_graph(struct worker *worker, const struct session_name *name,
                                struct registered_graph *graph, bool is_first)
{
    struct worker_session *owner = borrow_session(worker, name->handle);

    if (!owner && !is_first)
        return no_such_session(name->handle); /* deleted while the graph was compiled */
    if (!owner) {
        TRY(steps_check_serving(worker->task->steps));
        TRY(sessions_add(worker, graph->session, &(struct session_maker){""}, &owner));
        owner->is_implicit = true;
    }
    owner->client.connection = name->connection;
    clients_note_use(worker->task->clients, &owner->client);
    return session_add_graph(worker, owner, graph);
}

static struct status *register_graph(struct worker *worker, const struct session_name *name,
                                     struct arena *arena, const Tensorflow__GraphDef *def,
                                     struct registered_graph *graph)
{
    struct worker_session *known = catalog_get(&worker->sessions, span_of(name->handle));
    bool is_first = !known;

    clients_note_use(worker->task->clients, NULL);
    graph->session = known ? object_ref(known->session) : NULL;
    object_unref(known);
    if (is_first && must_exist(name))
        return no_such_session(name->handle);
    if (is_first)
        TRY(session_new(worker->task, &(struct session_spec){name->handle}, &graph->session));
    TRY(compile(graph, arena, def));

    pthread_mutex_lock(&worker->change_lock);
    struct status *status = add_graph(worker, name, graph, is_first);
    pthread_mutex_unlock(&worker->change_lock);
    return status;
}

struct status *worker_register_graph(const struct task *task, const struct session_name *name,
                                     struct arena *arena, const Tensorflow__GraphDef *def,
                                     struct registered_graph **graph)
{
    struct registered_graph *new;

    TRY(graph_new(&new));

    struct status *status = register_graph(worker_of(task), name, arena, def, new);
    if (status)
        object_unref(new);
    else
        *graph = new;
    return status;
}

static struct status *find_graph(struct worker *worker, const struct session_name *name,
                                 const char *handle, struct registered_graph **graph)
{
    struct registered_graph *found = catalog_get(&worker->graphs, span_of(handle));

    if (found && (!must_exist(name) || string_equal(found->session->handle, name->handle))) {
        found->owner->client.connection = name->connection;
        clients_note_use(worker->task->clients, &found->owner->client);
        *graph = found;
        return NULL;
    }
    object_unref(found);
    clients_note_use(worker->task->clients, NULL);

    struct worker_session *session = catalog_get(&worker->sessions, span_of(name->handle));
    object_unref(session);
    if (must_exist(name) && !session)
        return no_such_session(name->handle);
    return status_new(STATUS_ABORTED,
                      "Graph handle is not found: %s. Possibly this worker just restarted.",
                      handle);
}

struct status *worker_find_graph(const struct task *task, const struct session_name *name,
                                 const char *handle, struct registered_graph **graph)
{
    TRY(find_graph(worker_of(task), name, handle, graph));
    (*graph)->owner->step_count++;
    return NULL;
}

/* The last reference to the graph is dropped outside the lock, and it keeps its owner till then. */
struct status *worker_deregister_graph(const struct task *task, const struct session_name *name,
                                       const char *handle)
{
    struct worker *worker = worker_of(task);
    struct registered_graph *graph;

    TRY(find_graph(worker, name, handle, &graph));
    const struct worker_session *owner = graph->owner;

    pthread_mutex_lock(&worker->change_lock);
    object_unref(take_graph(worker, graph));
    if (owner->is_implicit && !owner->graph_count &&
        borrow_session(worker, owner->session->handle) == owner)
        catalog_remove(&worker->sessions, span_of(owner->session->handle));
    pthread_mutex_unlock(&worker->change_lock);
    object_unref(graph);
    return NULL;
}
