/* Where a store is, and who we are to it. docs/buckets.md gives the order of the sources. Found
 * credentials are counted and never change, so any thread may read them. */
#pragma once

#include "base/arena.h"
#include "storage/options.h"

enum store_kind {
    STORE_S3,
    STORE_GS,
    STORE_KIND_COUNT
};

/* What is not set is NULL. With neither a key nor a token, requests are anonymous. */
struct credentials {
    struct object object;
    struct arena *arena;
    const char *endpoint; /* no slash ends it; NULL for Amazon's own */
    const char *region;
    const char *key_id, *secret, *session_token;
    const char *bearer_token;
    const char *origin; /* for messages */
    int64_t expires;    /* on the wall clock; 0 if they come from a file or a variable */
    bool lacks_memory;
};

/* It may ask a server. A failure that may pass is UNAVAILABLE. */
MUST_USE struct status *credentials_find(enum store_kind kind, const struct bucket_options *options,
                                         const struct credentials **credentials);

/* Whether they will have a bearer token, with which Cloud Storage wants its own headers. */
bool credentials_are_googles(enum store_kind kind, const struct bucket_options *options);

/* `text`, which a server sent, unless it gives away one of the secrets. */
const char *credentials_censor(const struct credentials *credentials, const char *text);

/* Its error does not quote the URL, which may have a password. */
MUST_USE struct status *endpoint_check(const char *url);
MUST_USE struct status *region_check(const char *region);

/* For those who fill them. Both give a copy without blanks at its ends, or NULL if that is all. */
const char *credentials_keep(struct credentials *credentials, struct span text);
const char *credentials_variable(struct credentials *credentials, const char *name);
