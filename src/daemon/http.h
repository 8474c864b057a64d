/* Serves GET /metrics from the event loop. Only the loop's thread may call these. */
#pragma once

#include <systemd/sd-event.h>

#include "base/buffer.h"

struct http;

typedef void http_page_fn(void *context, struct buffer *page);

/* `address` is HOST:PORT, and port 0 takes any. */
MUST_USE struct status *http_new(sd_event *loop, const char *address, http_page_fn *metrics,
                                 void *context, struct http **http);
void http_free(struct http *http);

/* With the port that was bound. */
const char *http_address(const struct http *http);

/* Closes idle connections; call it every second or so. Accepts NULL. */
void http_tick(struct http *http);
