/* The ids of the latest requests, by which a repeated one is refused. Any thread may check. */
#pragma once

#include <pthread.h>

#include "base/recent.h"

struct request_ids {
    pthread_mutex_t lock; /* nothing is taken inside it */
    struct recent recent;
};

/* It needs request_ids_done even after a failure. */
MUST_USE struct status *request_ids_init(struct request_ids *ids, size_t capacity);
void request_ids_done(struct request_ids *ids);

/* ABORTED if the id was seen lately. Id 0 is always accepted. `label` names the method. */
MUST_USE struct status *request_ids_check(struct request_ids *ids, int64_t id, const char *label);
