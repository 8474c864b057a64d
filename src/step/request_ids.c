#include "step/request_ids.h"

#include <inttypes.h>

struct status *request_ids_init(struct request_ids *ids, size_t capacity)
{
    *ids = (struct request_ids){0};
    for (size_t i = 0; i < SHARD_COUNT; i++)
        pthread_mutex_init(&ids->shards[i].lock, NULL);
    for (size_t i = 0; i < SHARD_COUNT; i++)
        TRY(recent_init(&ids->shards[i].recent, DIVIDE_UP(capacity + capacity / 4, SHARD_COUNT)));
    return NULL;
}

void request_ids_done(struct request_ids *ids)
{
    for (size_t i = 0; i < SHARD_COUNT; i++) {
        recent_done(&ids->shards[i].recent);
        pthread_mutex_destroy(&ids->shards[i].lock);
    }
}

bool request_ids_add(struct request_ids *ids, uint64_t id)
{
    struct id_shard *shard = &ids->shards[shard_of(id)];

    pthread_mutex_lock(&shard->lock);
    bool is_new = recent_add(&shard->recent, id);
    pthread_mutex_unlock(&shard->lock);
    return is_new;
}

struct status *request_ids_check(struct request_ids *ids, int64_t id, const char *label)
{
    if (!id || request_ids_add(ids, (uint64_t)id))
        return NULL;
    return status_new(STATUS_ABORTED,
                      "The same %s request was received twice. request_id: %" PRId64, label, id);
}

void request_ids_write(struct request_ids *ids, struct wire_writer *writer)
{
    for (struct id_shard *shard = ids->shards; shard < ids->shards + SHARD_COUNT; shard++) {
        pthread_mutex_lock(&shard->lock);
        for (size_t i = 0; i < shard->recent.count; i++)
            wire_write(writer, &(uint64_t){recent_at(&shard->recent, i)}, sizeof(uint64_t));
        pthread_mutex_unlock(&shard->lock);
    }
}
