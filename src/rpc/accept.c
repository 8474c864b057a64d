/* Calls posted ahead. Each is a small object that is posted again as soon as its call has come. */
#include <assert.h>

#include "base/memory.h"
#include "rpc/incoming.h"

struct posted {
    struct tag tag;
    struct queue *queue;
    struct route *route;
    grpc_call *grpc;
    grpc_metadata_array metadata;
    grpc_call_details details; /* of an unknown method; only the deadline otherwise */
};

static atomic_uint_fast64_t *posted_count(const struct posted *posted)
{
    return &posted->queue->counters[posted->route - posted->queue->server->routes].posted;
}

static void post(struct posted *posted)
{
    grpc_server *server = posted->queue->server->grpc;
    void *method = posted->route->registered;
    grpc_completion_queue *events = posted->queue->events;
    UNUSED grpc_call_error error;

    posted->metadata.count = 0;
    grpc_call_details_init(&posted->details);
    atomic_fetch_add_explicit(posted_count(posted), 1, memory_order_relaxed);
    TAG_HAND_OVER(&posted->tag);
    if (method)
        error = grpc_server_request_registered_call(server, method, &posted->grpc,
                                                    &posted->details.deadline, &posted->metadata,
                                                    NULL, events, events, &posted->tag);
    else
        error = grpc_server_request_call(server, &posted->grpc, &posted->details, &posted->metadata,
                                         events, events, &posted->tag);
    assert(error == GRPC_CALL_OK);
}

/* It fails only when the server shuts down, after the calls that had arrived. */
static void arrived(struct tag *tag, bool ok)
{
    struct posted *posted = CONTAINER_OF(tag, struct posted, tag);
    struct queue *queue = posted->queue;
    struct route *route = posted->route;
    grpc_call *grpc = posted->grpc;

    atomic_fetch_sub_explicit(posted_count(posted), 1, memory_order_relaxed);
    if (!route->registered)
        grpc_call_details_destroy(&posted->details);
    if (ok) {
        call_begin(queue, route, grpc, &posted->metadata);
        post(posted);
        return;
    }
    grpc_metadata_array_destroy(&posted->metadata);
    mem_free(posted);
    server_release(queue->server);
}

struct status *call_post(struct queue *queue, struct route *route)
{
    struct posted *posted = mem_alloc(sizeof *posted);

    if (!posted)
        return status_no_memory();
    *posted = (struct posted){.tag.completed = arrived, .queue = queue, .route = route};
    queue->server->holds++;
    post(posted);
    return NULL;
}
