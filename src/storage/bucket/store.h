/* The store behind one kind of URL: its settings, its present credentials and its idle connections.
 * It is counted, and any thread may use it. */
#pragma once

#include <pthread.h>

#include "storage/bucket/credentials.h"

#define STORE_IDLE_MAX 8

struct http_client;

struct store {
    struct object object;
    enum store_kind kind;
    struct bucket_options options;
    const char *vendor; /* as in x-amz-meta-: "amz" or "goog" */

    /* The rest is its own. */
    struct arena *arena;
    pthread_mutex_t renewal_lock; /* held while a server is asked */
    const struct credentials *credentials;
    int64_t renew_at;
    pthread_mutex_t idle_lock;
    struct http_client *idle[STORE_IDLE_MAX];
    size_t idle_count;
};

extern const char *const store_schemes[STORE_KIND_COUNT];

/* STORE_KIND_COUNT if there is none. */
enum store_kind store_kind_of(struct span scheme);

/* Every URL that a client may use starts with a root, so its bucket can go into a host's name. */
MUST_USE struct status *store_check_root(struct span url);

/* It looks for credentials only when they are first needed. */
MUST_USE struct status *store_new(enum store_kind kind, const struct bucket_options *options,
                                  struct store **store);

/* Whether credentials are read from this resolved path. */
bool store_relies_on(const struct store *store, const char *path);

/* Gives a reference, and renews them first if they are old or are `refused`, which may be NULL. */
MUST_USE struct status *store_credentials(struct store *store, const struct credentials *refused,
                                          const struct credentials **credentials);

MUST_USE struct status *store_take_http(struct store *store, struct http_client **http);
void store_return_http(struct store *store, struct http_client *http);
