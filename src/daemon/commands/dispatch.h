/* The daemon's side of the admin socket, for the main thread. */
#pragma once

#include "admin/call.h"
#include "daemon/daemon.h"

/* An admin_handler, for a struct daemon. */
void admin_dispatch(void *context, struct admin_request *request);

/* Ends every `top`. */
void admin_dismiss_watchers(struct daemon *daemon);
