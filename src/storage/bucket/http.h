/* HTTP requests side by side, through libcurl. They move only while their thread is in http_wait.
 * One thread at a time may use a `struct http_client` and its exchanges. */
#pragma once

#include "base/buffer.h"

/* Starts zeroed, but for the request. */
struct exchange {
    /* The request. What it points to must last until the exchange has ended. */
    const char *method;
    struct buffer url;
    struct buffer headers; /* see http_add_header */
    struct span body;
    char *room; /* optional: where the body of a success goes, instead of into `reply` */
    size_t room_size;
    int64_t patience; /* for how long no byte may move */
    bool avoids_proxy;

    /* The outcome. A failure that may pass is UNAVAILABLE. */
    struct status *failure;
    long code;
    struct buffer reply_headers, reply;
    size_t received; /* into `room` */

    struct transfer *transfer; /* while it runs */
};

/* Stops it if it runs, and zeroes it. */
void exchange_done(struct exchange *exchange);

/* The value of a header of the reply; empty if there is none. */
struct span exchange_header(const struct exchange *exchange, const char *name);

/* Whether a reply with this code says that the same request may succeed later. */
bool http_may_pass(long code);

/* Each header is NAME:VALUE and a NUL. */
PRINTF_LIKE(2, 3) void http_add_header(struct buffer *headers, const char *format, ...);

/* Appends `text`, with all but letters, digits and -._~ as %XX; or the other way. */
void http_escape(struct buffer *to, struct span text);
void http_unescape(struct buffer *to, struct span text);

/* libcurl brings thirty libraries, which would make every start a third slower, so it is loaded
 * only when a bucket is configured. Call this before anything else here, from any thread. */
MUST_USE struct status *http_load(void);

/* It keeps connections open for later exchanges. */
struct http_client;

MUST_USE struct status *http_client_new(struct http_client **http);
void http_client_free(struct http_client *http); /* once no exchange runs; accepts NULL */

MUST_USE struct status *http_start(struct http_client *http, struct exchange *exchange);

/* Returns an exchange that has ended, or NULL after a fraction of a second, or after `most`. */
struct exchange *http_wait(struct http_client *http, int64_t most);

/* Runs one exchange on a connection of its own, and returns its failure. */
MUST_USE struct status *http_fetch(struct exchange *exchange);
