/* The cache that lets a client repeat a receive. Any thread may call these.
 *
 * Without the cache a repeated id is refused. With it, a repeat joins the pending receive or gets
 * its result again, until that is acknowledged, its step is cleaned up, or it is evicted. */
#pragma once

#include "base/counters.h"
#include "step/request_ids.h"
#include "step/steps.h"

struct response_cache;

MUST_USE struct status *response_cache_new(struct steps *steps, struct request_ids *ids,
                                           struct response_cache **cache);
void response_cache_free(struct response_cache *cache);

void response_cache_configure(struct response_cache *cache, bool enabled, size_t max_size);
struct cache_stats response_cache_stats(struct response_cache *cache);

/* One call's wait. */
struct cached_receive {
    struct receive receive;
    const char *label;
    int64_t request_id, step_id;

    /* Set before receive.done is called: whether the client should acknowledge. */
    bool cached;
    struct list link;
    struct cached_response *response; /* the cache's own; NULL at first */
};

/* steps_receive and steps_withdraw, through the check of ids and, if enabled, the cache. */
void response_cache_receive(struct response_cache *cache, struct cached_receive *wait);
bool response_cache_withdraw(struct response_cache *cache, struct cached_receive *wait);

void response_cache_acknowledge(struct response_cache *cache, int64_t request_id);
void response_cache_forget_step(struct response_cache *cache, int64_t step_id);
