/* Requests to a store, which are signed, and tried again for as long as their failure may pass. One
 * thread at a time may use a request, or a set of them. */
#pragma once

#include "base/list.h"
#include "storage/bucket/http.h"
#include "storage/bucket/store.h"
#include "storage/bucket/xml.h"

/* How many requests one file has in flight. A store gives each connection about 100 MB/s. */
#define REQUEST_LANES 8

/* Starts zeroed, but for what is asked. */
struct request {
    const char *method;
    const char *url;       /* borrowed: "s3://bucket/key", or "s3://bucket" for a listing */
    struct buffer query;   /* see request_add_query */
    struct buffer headers; /* see http_add_header; the names in lower case */
    struct span body;
    char *room; /* optional: for the body of the reply */
    size_t room_size;
    bool wants_xml; /* such a request can fail after the store has said 200 */

    /* What the last attempt got. */
    struct exchange exchange;
    struct xml xml;

    /* Its own. */
    struct list link;
    unsigned failures;
    const struct credentials *credentials;
    int64_t failing_since, due;
    bool was_refused, has_renewed;
};

void request_done(struct request *request);

/* The names must come in order. */
void request_add_query(struct request *request, const char *name, const char *value);

/* Appends "/bucket/key", escaped. */
void request_append_path(struct buffer *to, const char *url);

/* Appends the HTTP URL to which it goes with its credentials. */
void request_append_address(struct buffer *to, const struct request *request);

/* Whether the store refused it with this error code. */
bool request_got(const struct request *request, const char *code);

/* Requests that are in flight together. It borrows them and the store. */
struct requests {
    struct store *store;
    int64_t retry_for; /* starts as the store's */
    size_t count;
    struct list list;
    struct http_client *http;
};

void requests_init(struct requests *requests, struct store *store);
void requests_add(struct requests *requests, struct request *request);

/* Waits until one has succeeded, and takes it out. Or one fails for good, and stays; trouble that
 * has outlasted `retry_for` is then ABORTED, as in TensorFlow's file systems. */
MUST_USE struct status *requests_next(struct requests *requests, struct request **request);

/* Stops any one and takes it out; NULL once none is left, when the set needs nothing more. */
struct request *requests_drop(struct requests *requests);

/* The same for one alone. */
MUST_USE struct status *request_perform(struct store *store, struct request *request);

/* Since the process began. Any thread may call this. */
struct request_stats {
    uint64_t attempts, retries, bytes_sent, bytes_received;
};

struct request_stats request_stats(void);
