/* A call is held once its request has been read, since only that says which work it belongs to.
 * When those requests grow too large, further ones are left unread, behind flow control. */
#include "rpc/hold.h"

#include "base/memory.h"
#include "rpc/incoming.h"

#define HELD_BYTES_MAX (256 * MIB)

void holding_init(struct holding_area *area)
{
    pthread_mutex_init(&area->lock, NULL);
    list_init(&area->calls);
}

void holding_done(struct holding_area *area)
{
    pthread_mutex_destroy(&area->lock);
}

void rpc_server_set_rules(struct rpc_server *server, const struct rpc_rule *rules, size_t count,
                          void *context)
{
    server->holding.context = context;
    for (struct route *route = server->routes; route < server->routes + server->route_count;
         route++)
        for (const struct rpc_rule *rule = rules; rule < rules + count; rule++)
            if (string_equal(rule->method, route->method->name))
                route->rule = *rule;
}

static bool applies(enum rpc_hold hold, const struct route *route)
{
    return hold == RPC_HOLD_ALL || (hold != RPC_HOLD_NOTHING && route->rule.role == RPC_WORK);
}

static bool is_full(const struct holding_area *area)
{
    return area->bytes > MIN(HELD_BYTES_MAX, budget_room() / 2);
}

/* With the area's lock held. */
static bool must_wait(const struct holding_area *area, const struct rpc_call *call)
{
    const struct rpc_rule *rule = &call->route->rule;

    if (!applies(area->hold, call->route) || call->has_closed)
        return false;
    if (!call->body.buffer)
        return is_full(area);
    return area->hold != RPC_HOLD_NEW_WORK || !rule->is_needed ||
           !rule->is_needed(area->context, call->body.reader);
}

bool holding_keeps(struct rpc_call *call)
{
    struct holding_area *area = &call->queue->server->holding;

    if (!applies(area->hold, call->route) || (call->has_begun && !call->route->rule.takes_turns))
        return false;
    pthread_mutex_lock(&area->lock);
    bool waits = must_wait(area, call);
    if (waits) {
        call_step_aside(call);
        list_append(&area->calls, &call->held);
        area->count++;
        area->bytes += call->body.reader.left;
    }
    pthread_mutex_unlock(&area->lock);
    return waits;
}

/* With the area's lock held. */
static void let_go(struct holding_area *area, struct rpc_call *call)
{
    list_remove(&call->held);
    area->count--;
    area->bytes -= call->body.reader.left;
    call_go_on(call);
}

void holding_forget(struct rpc_call *call)
{
    struct holding_area *area = &call->queue->server->holding;

    pthread_mutex_lock(&area->lock);
    if (!list_is_empty(&call->held))
        let_go(area, call);
    pthread_mutex_unlock(&area->lock);
}

void rpc_server_hold(struct rpc_server *server, enum rpc_hold hold)
{
    struct holding_area *area = &server->holding;

    pthread_mutex_lock(&area->lock);
    area->hold = hold;
    LIST_EACH (call, &area->calls, struct rpc_call, held)
        if (!must_wait(area, call))
            let_go(area, call);
    pthread_mutex_unlock(&area->lock);
}

const char *rpc_server_busy_method(struct rpc_server *server, enum rpc_hold hold)
{
    for (size_t route = 0; route < server->route_count; route++)
        for (size_t queue = 0; queue < server->queue_count; queue++)
            if (server->queues[queue].counters[route].busy && applies(hold, &server->routes[route]))
                return server->routes[route].method->name;
    return NULL;
}

size_t rpc_server_held_count(struct rpc_server *server)
{
    return server->holding.count;
}
