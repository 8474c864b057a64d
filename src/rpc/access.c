/* Who may call, and what the log says about those who hang up. */
#include "base/log.h"
#include "base/memory.h"
#include "rpc/internal.h"

#define REPORT_INTERVAL (10 * SECOND)

struct status *rpc_server_set_allow(struct rpc_server *server, const struct network *allow,
                                    size_t count)
{
    struct network *copy = mem_resize(NULL, count, sizeof *copy);

    if (!copy)
        return status_no_memory();
    for (size_t i = 0; i < count; i++)
        copy[i] = allow[i];
    pthread_mutex_lock(&server->lock);
    mem_free(server->allow);
    server->allow = copy;
    server->allow_count = count;
    server->is_restricted = count > 0;
    pthread_mutex_unlock(&server->lock);
    return NULL;
}

struct status *server_check_peer(struct rpc_server *server, const char *peer)
{
    struct address address;
    bool is_known = address_from_peer(peer, &address);

    pthread_mutex_lock(&server->lock);
    bool is_allowed = !server->allow_count;
    for (size_t i = 0; is_known && !is_allowed && i < server->allow_count; i++)
        is_allowed = network_contains(&server->allow[i], &address);
    pthread_mutex_unlock(&server->lock);

    if (is_allowed)
        return NULL;
    log_warning("refused a call from %s, which server.allow does not list", peer);
    return status_new(STATUS_PERMISSION_DENIED, "server.allow does not admit %s", peer);
}

/* A client that dies takes all its calls with it, and one line says enough. */
void server_report_cancellation(struct rpc_server *server, const char *peer, uint64_t connection)
{
    int64_t now = clock_now();

    pthread_mutex_lock(&server->lock);
    size_t slot = connection % ARRAY_SIZE(server->reported);
    bool is_news = server->reported[slot].connection != connection ||
                   now - server->reported[slot].when > REPORT_INTERVAL;
    if (is_news) {
        server->reported[slot].connection = connection;
        server->reported[slot].when = now;
    }
    pthread_mutex_unlock(&server->lock);

    if (is_news && !server->is_stopping)
        log_info("%s has given up on waiting calls, or has gone", peer);
}
