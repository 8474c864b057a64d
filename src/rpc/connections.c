#include "rpc/connections.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "rpc/linger.h"

#define CLOSED_REMEMBERED 16384
#define LINGER_MAX (10 * SECOND)

struct connection {
    struct map_entry entry;
    struct list link;
    uint64_t id;
    bool is_listed; /* until a later one comes from the same address and port */
    int fd;
    int64_t lingers_until; /* 0 while gRPC has it */
    int64_t closed_at;
};

void connections_init(struct connections *connections)
{
    *connections = (struct connections){0};
    pthread_mutex_init(&connections->lock, NULL);
    list_init(&connections->open);
    list_init(&connections->closed);
}

static void unlist(struct connections *connections, struct connection *connection)
{
    if (connection && connection->is_listed) {
        map_remove(&connections->by_id, &connection->entry);
        connection->is_listed = false;
    }
}

static void forget(struct connections *connections, struct connection *connection)
{
    unlist(connections, connection);
    list_remove(&connection->link);
    mem_free(connection);
}

void connections_done(struct connections *connections)
{
    LIST_EACH (connection, &connections->open, struct connection, link)
        connections_close(connections, connection);
    LIST_EACH (connection, &connections->closed, struct connection, link)
        forget(connections, connection);
    pthread_mutex_destroy(&connections->lock);
}

static struct connection *find(struct connections *connections, uint64_t id)
{
    return MAP_FIND(&connections->by_id, &id, sizeof id, struct connection, entry);
}

struct status *connections_add(struct connections *connections, uint64_t id, int fd,
                               struct connection **connection)
{
    struct connection *new = mem_alloc(sizeof *new);

    if (!new)
        return status_no_memory();
    *new = (struct connection){.id = id, .is_listed = true, .fd = fd, .closed_at = NEVER};
    pthread_mutex_lock(&connections->lock);
    unlist(connections, find(connections, id));
    struct status *status = map_insert(&connections->by_id, &new->entry, &new->id, sizeof new->id);
    if (!status) {
        list_append(&connections->open, &new->link);
        connections->open_count++;
        *connection = new;
    }
    pthread_mutex_unlock(&connections->lock);
    if (status)
        mem_free(new);
    return status;
}

void connections_close(struct connections *connections, struct connection *connection)
{
    pthread_mutex_lock(&connections->lock);
    close(connection->fd);
    connection->closed_at = clock_now();
    list_remove(&connection->link);
    list_append(&connections->closed, &connection->link);
    connections->open_count--;
    if (connections->closed_count < CLOSED_REMEMBERED)
        connections->closed_count++;
    else
        forget(connections, LIST_FIRST(&connections->closed, struct connection, link));
    pthread_mutex_unlock(&connections->lock);
}

size_t connections_count(struct connections *connections)
{
    pthread_mutex_lock(&connections->lock);
    size_t count = connections->open_count;
    pthread_mutex_unlock(&connections->lock);
    return count;
}

int64_t connections_closed_at(struct connections *connections, uint64_t id)
{
    pthread_mutex_lock(&connections->lock);
    const struct connection *connection = find(connections, id);
    int64_t closed_at = connection ? connection->closed_at : 0;
    pthread_mutex_unlock(&connections->lock);
    return closed_at;
}

void connections_linger(struct connections *connections)
{
    pthread_mutex_lock(&connections->lock);
    LIST_EACH (connection, &connections->open, struct connection, link) {
        if (!linger_discard(connection->fd))
            continue;
        if (!connection->lingers_until)
            connection->lingers_until = clock_now() + LINGER_MAX;
        else if (clock_now() > connection->lingers_until)
            linger_end(connection->fd);
    }
    pthread_mutex_unlock(&connections->lock);
}

void connections_sever(struct connections *connections)
{
    pthread_mutex_lock(&connections->lock);
    LIST_EACH (connection, &connections->open, struct connection, link)
        linger_end(connection->fd);
    pthread_mutex_unlock(&connections->lock);
}
