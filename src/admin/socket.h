/* Connections to the admin socket: one request each, read and answered without ever blocking.
 * Only the thread that runs the event loop may call these. */
#pragma once

#include <systemd/sd-event.h>

#include "admin/listener.h"
#include "base/list.h"

#define ADMIN_MAX_CONNECTIONS 128
#define ADMIN_MAX_RUNNING 16 /* of each command, so that no crowd of `top` keeps `drain` out */

/* Valid from the call of the handler until admin_reply, even if the client leaves. */
struct admin_request {
    const struct admin_command *command;
    const json_t *arguments; /* checked against the command's row */
    int descriptors[ADMIN_MAX_DESCRIPTORS];
    size_t descriptor_count;
    struct list link; /* for whoever keeps the request waiting */
};

/* Must see to it that admin_reply is called, once, now or later. */
typedef void admin_handler(void *context, struct admin_request *request);

struct admin_socket;

/* `listener` must outlive the socket. */
MUST_USE struct status *admin_socket_new(sd_event *loop, const struct listener *listener,
                                         admin_handler *handler, void *context,
                                         struct admin_socket **admin);

/* The connections that it has go on. Call it before the listener is closed. */
void admin_socket_stop_accepting(struct admin_socket *admin);

/* Every request must have had its reply. Accepts NULL. */
void admin_socket_free(struct admin_socket *admin);

/* The argument at `index`, or NULL. */
const char *admin_argument(const struct admin_request *request, size_t index);

bool admin_client_has_left(const struct admin_request *request);

/* Consumes `progress`. A client that has not read the last report misses this one. */
void admin_progress(struct admin_request *request, json_t *progress);

/* Consumes both, and there may be both. Neither means that memory ran out. */
void admin_reply(struct admin_request *request, struct status *failure, json_t *result);
