/* The client's side of the admin protocol. */
#pragma once

#include "admin/protocol.h"

/* The socket of the one daemon that this user runs or, if there is none, that the system runs.
 * None at all is UNAVAILABLE, and several are INVALID_ARGUMENT. */
MUST_USE struct status *client_discover(char path[static ADMIN_PATH_SIZE]);

struct client_call {
    const struct admin_command *command;
    json_t *arguments; /* paths among them are made absolute */
    void (*progress)(const struct client_call *call, json_t *progress);
    json_t *result; /* set if the daemon gave one, even with a failure; the caller's to free */
};

/* UNAVAILABLE means that no daemon listens at `path`, and nothing else. */
MUST_USE struct status *client_run(const char *path, struct client_call *call);
