/* The ids of the latest requests, by which a repeated one is refused. Any thread may call these. */
#pragma once

#include <pthread.h>

#include "base/hash.h"
#include "base/recent.h"
#include "base/wire.h"

struct request_ids {
    struct id_shard {
        pthread_mutex_t lock; /* nothing is taken inside it */
        struct recent recent;
    } shards[SHARD_COUNT];
};

/* It keeps about a quarter more than `capacity`, since ids do not fall evenly into the shards. It
 * needs request_ids_done even after a failure. */
MUST_USE struct status *request_ids_init(struct request_ids *ids, size_t capacity);
void request_ids_done(struct request_ids *ids);

/* False if the id was seen lately. */
bool request_ids_add(struct request_ids *ids, uint64_t id);

/* The same as ABORTED. Id 0 is always accepted. `label` names the method. */
MUST_USE struct status *request_ids_check(struct request_ids *ids, int64_t id, const char *label);

/* Eight bytes each, in an order in which they can be added again. */
void request_ids_write(struct request_ids *ids, struct wire_writer *writer);
