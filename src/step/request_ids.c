#include "step/request_ids.h"

#include <inttypes.h>

struct status *request_ids_init(struct request_ids *ids, size_t capacity)
{
    pthread_mutex_init(&ids->lock, NULL);
    return recent_init(&ids->recent, capacity);
}

void request_ids_done(struct request_ids *ids)
{
    recent_done(&ids->recent);
    pthread_mutex_destroy(&ids->lock);
}

struct status *request_ids_check(struct request_ids *ids, int64_t id, const char *label)
{
    pthread_mutex_lock(&ids->lock);
    bool is_new = !id || recent_add(&ids->recent, (uint64_t)id);
    pthread_mutex_unlock(&ids->lock);

    if (is_new)
        return NULL;
    return status_new(STATUS_ABORTED,
                      "The same %s request was received twice. request_id: %" PRId64, label, id);
}
