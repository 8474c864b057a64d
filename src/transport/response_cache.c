#include "transport/response_cache.h"

#include "base/map.h"
#include "base/memory.h"

enum response_state {
    RESPONSE_IDLE,   /* every caller has given up, and nothing was taken: a repeat asks anew */
    RESPONSE_ACTIVE, /* its receive is with the rendezvous */
    RESPONSE_FINISHED,
};

struct step_responses {
    struct map_entry entry;
    int64_t step_id;
    struct list responses;
};

struct cached_response {
    struct map_entry entry;
    struct list step_link, age_link; /* only one that is not active can be evicted, by age */
    struct response_cache *cache;
    struct step_responses *step; /* NULL once erased; an active one still answers its waiters */
    int64_t request_id, step_id;
    enum response_state state;
    struct receive receive;
    struct list waiters;
    struct status *status;
    struct tensor *tensor;
    size_t bytes;
    char key[];
};

struct response_cache {
    struct steps *steps;
    struct request_ids *ids;
    pthread_mutex_t lock; /* taken before the steps' */
    atomic_bool is_enabled, was_enabled;
    size_t max_size;
    struct map responses, by_step;
    struct list by_age;
    struct cache_stats stats;
};

struct status *response_cache_new(struct steps *steps, struct request_ids *ids,
                                  struct response_cache **cache)
{
    struct response_cache *new = mem_zalloc(1, sizeof *new);

    if (!new)
        return status_no_memory();
    new->steps = steps;
    new->ids = ids;
    pthread_mutex_init(&new->lock, NULL);
    list_init(&new->by_age);
    *cache = new;
    return NULL;
}

/* Erased responses gather in a list, so that their tensors are released with no lock held. */
static void unlock_and_release(struct response_cache *cache, struct list *erased)
{
    pthread_mutex_unlock(&cache->lock);
    LIST_EACH (response, erased, struct cached_response, age_link) {
        object_unref(response->status);
        object_unref(response->tensor);
        mem_free(response);
    }
}

static void erase(struct cached_response *response, struct list *erased)
{
    struct response_cache *cache = response->cache;
    struct step_responses *step = response->step;

    map_remove(&cache->responses, &response->entry);
    cache->stats.entries--;
    cache->stats.bytes -= response->bytes;
    list_remove(&response->step_link);
    if (list_is_empty(&step->responses)) {
        map_remove(&cache->by_step, &step->entry);
        mem_free(step);
    }
    response->step = NULL;
    list_remove(&response->age_link);
    if (response->state != RESPONSE_ACTIVE)
        list_append(erased, &response->age_link);
}

static void evict(struct response_cache *cache, size_t max_size, struct list *erased)
{
    LIST_EACH (response, &cache->by_age, struct cached_response, age_link) {
        if (cache->stats.bytes <= max_size)
            break;
        erase(response, erased);
        cache->stats.evictions++;
    }
}

void response_cache_free(struct response_cache *cache)
{
    if (!cache)
        return;
    response_cache_configure(cache, false, 0);
    pthread_mutex_destroy(&cache->lock);
    mem_free(cache);
}

void response_cache_configure(struct response_cache *cache, bool enabled, size_t max_size)
{
    struct list erased = LIST_INIT(erased);

    pthread_mutex_lock(&cache->lock);
    cache->is_enabled = enabled;
    cache->was_enabled |= enabled;
    cache->max_size = enabled ? max_size : 0;
    evict(cache, cache->max_size, &erased);
    unlock_and_release(cache, &erased);
}

struct cache_stats response_cache_stats(struct response_cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    struct cache_stats stats = cache->stats;
    pthread_mutex_unlock(&cache->lock);
    return stats;
}

/* A response that is not active is kept, oldest first, or released if it has been erased. */
static void settle(struct cached_response *response, enum response_state state, struct list *erased)
{
    struct response_cache *cache = response->cache;
    size_t bytes = response->tensor ? tensor_footprint(response->tensor) : 0;

    response->state = state;
    list_append(response->step ? &cache->by_age : erased, &response->age_link);
    if (response->step) {
        response->bytes += bytes;
        cache->stats.bytes += bytes;
        evict(cache, cache->max_size, erased);
    }
}

static void received(struct receive *receive, struct status *status, struct tensor *tensor)
{
    struct cached_response *response = CONTAINER_OF(receive, struct cached_response, receive);
    struct response_cache *cache = response->cache;
    struct list waiters = LIST_INIT(waiters), erased = LIST_INIT(erased);

    pthread_mutex_lock(&cache->lock);
    response->status = object_ref(status);
    response->tensor = object_ref(tensor);
    list_move_all(&waiters, &response->waiters);
    LIST_EACH (wait, &waiters, struct cached_receive, link)
        wait->response = NULL;
    settle(response, RESPONSE_FINISHED, &erased);
    unlock_and_release(cache, &erased);

    LIST_EACH (wait, &waiters, struct cached_receive, link)
        wait->receive.done(&wait->receive, object_ref(status), object_ref(tensor));
    object_unref(status);
    object_unref(tensor);
}

static struct step_responses *find_step(struct response_cache *cache, int64_t step_id)
{
    return MAP_FIND(&cache->by_step, &step_id, sizeof step_id, struct step_responses, entry);
}

static struct status *join_step(struct cached_response *response, int64_t step_id)
{
    struct step_responses *step = find_step(response->cache, step_id);

    if (!step) {
        if (!(step = mem_alloc(sizeof *step)))
            return status_no_memory();
        step->step_id = step_id;
        list_init(&step->responses);

        struct status *status =
            map_insert(&response->cache->by_step, &step->entry, &step->step_id, sizeof step_id);
        if (status) {
            mem_free(step);
            return status;
        }
    }
    response->step = step;
    list_append(&step->responses, &response->step_link);
    return NULL;
}

static struct status *add(struct response_cache *cache, const struct cached_receive *wait,
                          struct cached_response **response)
{
    struct span key = wait->receive.key;

    TRY(request_ids_check(cache->ids, wait->request_id, wait->label));
    struct cached_response *new = mem_alloc(sizeof *new + key.size);
    if (!new)
        return status_no_memory();
    *new = (struct cached_response){.cache = cache,
                                    .request_id = wait->request_id,
                                    .step_id = wait->step_id,
                                    .receive = {.key = {new->key, key.size}, .done = received},
                                    .bytes = sizeof *new + key.size};
    memcpy(new->key, key.data, key.size);
    list_init(&new->age_link);
    list_init(&new->waiters);

    struct status *status =
        map_insert(&cache->responses, &new->entry, &new->request_id, sizeof new->request_id);
    if (!status && (status = join_step(new, wait->step_id)))
        map_remove(&cache->responses, &new->entry);
    if (status) {
        mem_free(new);
        return status;
    }
    cache->stats.entries++;
    cache->stats.bytes += new->bytes;
    cache->stats.misses++;
    *response = new;
    return NULL;
}

static struct cached_response *find(struct response_cache *cache, int64_t request_id)
{
    return MAP_FIND(&cache->responses, &request_id, sizeof request_id, struct cached_response,
                    entry);
}

static void receive_through_cache(struct response_cache *cache, struct cached_receive *wait)
{
    pthread_mutex_lock(&cache->lock);
    struct cached_response *response = find(cache, wait->request_id);
    cache->stats.hits += response != NULL;
    struct status *status = response ? NULL : add(cache, wait, &response);

    if (status || response->state == RESPONSE_FINISHED) {
        struct tensor *tensor = status ? NULL : object_ref(response->tensor);

        status = status ? status : object_ref(response->status);
        pthread_mutex_unlock(&cache->lock);
        wait->receive.done(&wait->receive, status, tensor);
        return;
    }

    bool asks = response->state == RESPONSE_IDLE;
    int64_t step_id = response->step_id;
    response->state = RESPONSE_ACTIVE;
    list_remove(&response->age_link);
    wait->response = response;
    list_append(&response->waiters, &wait->link);
    pthread_mutex_unlock(&cache->lock);
    if (asks)
        steps_receive(cache->steps, step_id, &response->receive);
}

void response_cache_receive(struct response_cache *cache, struct cached_receive *wait)
{
    struct status *status;

    wait->cached = wait->request_id && cache->is_enabled;
    if (wait->cached)
        receive_through_cache(cache, wait);
    else if ((status = request_ids_check(cache->ids, wait->request_id, wait->label)))
        wait->receive.done(&wait->receive, status, NULL);
    else
        steps_receive(cache->steps, wait->step_id, &wait->receive);
}

bool response_cache_withdraw(struct response_cache *cache, struct cached_receive *wait)
{
    struct list erased = LIST_INIT(erased);

    if (!wait->cached)
        return steps_withdraw(cache->steps, wait->step_id, &wait->receive);

    pthread_mutex_lock(&cache->lock);
    struct cached_response *response = wait->response;
    bool was_waiting = response;
    if (response) {
        wait->response = NULL;
        list_remove(&wait->link);
        if (list_is_empty(&response->waiters) &&
            steps_withdraw(cache->steps, response->step_id, &response->receive))
            settle(response, RESPONSE_IDLE, &erased);
    }
    unlock_and_release(cache, &erased);
    return was_waiting;
}

void response_cache_acknowledge(struct response_cache *cache, int64_t request_id)
{
    struct list erased = LIST_INIT(erased);

    pthread_mutex_lock(&cache->lock);
    struct cached_response *response = find(cache, request_id);
    if (response)
        erase(response, &erased);
    unlock_and_release(cache, &erased);
}

void response_cache_forget_step(struct response_cache *cache, int64_t step_id)
{
    struct list erased = LIST_INIT(erased);

    if (!cache->was_enabled)
        return;
    pthread_mutex_lock(&cache->lock);
    for (struct step_responses *step; (step = find_step(cache, step_id));)
        erase(LIST_FIRST(&step->responses, struct cached_response, step_link), &erased);
    unlock_and_release(cache, &erased);
}
