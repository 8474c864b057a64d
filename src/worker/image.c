/* Worker sessions and their graphs in an image. A graph is compiled again from its definition. */
#include "task/image.h"
#include "exec/memories.h"
#include "worker/internal.h"

static void save_graph(struct image_writer *writer, void *object)
{
    const struct registered_graph *graph = object;
    Tensorflow__GraphDef def = *graph->def;

    def.library = NULL; /* the functions have it */
    image_put_bytes(writer, KEY_OF(graph->handle));
    image_put_object(writer, &session_image, graph->session);
    functions_put(writer, graph->functions);
    image_put_message(writer, &def);
    memories_put(writer, graph->plan->memories);
}

static struct status *load_graph(struct image_reader *reader, void **object)
{
    struct registered_graph *graph;
    struct session *session;
    struct arena *home;

    TRY(graph_new(&graph));
    *object = graph;
    image_get_exactly(reader, graph->handle, sizeof graph->handle);
    graph->handle[sizeof graph->handle - 1] = '\0';
    TRY(image_get_object(reader, &session_image, &session));
    graph->session = object_ref(session);
    TRY(functions_new_empty(session->device, &graph->functions));
    TRY(functions_get(reader, graph->functions));
    TRY(image_new_home(reader, &home));
    TRY(image_get_message(reader, home, &tensorflow__graph_def__descriptor, &graph->def));
    TRY(functions_compile_graph(graph->functions, graph->def, home, &graph->plan));
    return memories_get(reader, graph->plan->memories);
}

const struct image_type registered_graph_image = {"graph", save_graph, load_graph};

static void save_member(struct image_writer *writer, void *graph)
{
    image_put_object(writer, &registered_graph_image, graph);
}

/* So that no lock is held while they are written. */
static struct status *list_graphs(struct worker *worker, const struct worker_session *session,
                                  struct arena *arena, struct buffer *graphs)
{
    struct status *status = NULL;

    pthread_mutex_lock(&worker->change_lock);
    LIST_EACH (graph, &session->graphs, struct registered_graph, link)
        if (!status && !(status = arena_adopt(arena, object_ref(graph))))
            buffer_append(graphs, &graph, sizeof graph);
    pthread_mutex_unlock(&worker->change_lock);
    return status ? status : buffer_status(graphs);
}

static void save_session(struct image_writer *writer, void *entry)
{
    const struct worker_session *session = ((struct catalog_entry *)entry)->object;
    const struct image_scope *scope = image_writer_scope(writer);
    struct buffer graphs = {0};

    image_put_object(writer, &session_image, session->session);
    image_put_string(writer, session->master);
    image_put_number(writer, session->is_implicit);
    client_state_put(writer, scope->task->clients, &session->client);
    image_check(writer, list_graphs(worker_of(scope->task), session, scope->arena, &graphs));
    for (size_t i = 0; i < graphs.size / sizeof(void *); i++)
        image_put_item(writer, save_member, ((void **)(void *)graphs.data)[i]);
    image_end_list(writer);
    buffer_done(&graphs);
    scope->summary->sessions++;
}

void sessions_save(void *self, struct image_writer *writer)
{
    image_put_catalog(writer, &((struct worker *)self)->sessions, save_session);
}

static struct status *load_member(struct image_reader *reader, void *owner)
{
    struct worker *worker = worker_of(image_reader_scope(reader)->task);
    struct registered_graph *graph;

    TRY(image_get_object(reader, &registered_graph_image, &graph));

    struct registered_graph *namesake = catalog_get(&worker->graphs, span_of(graph->handle));
    object_unref(namesake);
    if (namesake)
        return image_malformed("list of graphs");
    pthread_mutex_lock(&worker->change_lock);
    struct status *status = session_add_graph(worker, owner, graph);
    pthread_mutex_unlock(&worker->change_lock);
    return status;
}

static struct status *load_session(struct image_reader *reader, void *self)
{
    const struct image_scope *scope = image_reader_scope(reader);
    struct worker *worker = self;
    struct worker_session *added;
    struct session *session;

    TRY(image_get_object(reader, &session_image, &session));

    struct session_maker maker = {image_get_string(reader)};
    pthread_mutex_lock(&worker->change_lock);
    struct status *status = sessions_add(worker, session, &maker, &added);
    pthread_mutex_unlock(&worker->change_lock);
    TRY(status);

    TRY(arena_adopt(scope->arena, object_ref(added)));
    added->is_implicit = image_get_number(reader);
    client_state_get(reader, scope->task->clients, &added->client);
    scope->summary->sessions++;
    return image_get_list(reader, load_member, added);
}

struct status *sessions_load(void *self, struct image_reader *reader)
{
    return image_get_list(reader, load_session, self);
}
