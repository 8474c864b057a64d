/* The daemon's side of the admin commands. They run on the main thread and must not block. */
#pragma once

#include "daemon/daemon.h"

/* A counted object. A handler that goes on after it has returned takes a reference. */
struct admin_call {
    struct object object;
    struct daemon *daemon;
    struct admin_request *request;
    struct arena *arena; /* lasts as long as the call */
    json_t *result;

    struct background background;
    struct status *(*work)(struct admin_call *call);
    struct status *failure;
};

/* Sets call->result, or fails, or both. But if its row says `waits` and it does not fail, it sees
 * to the reply itself. */
#define COMMAND(name, ...) MUST_USE struct status *admin_##name(struct admin_call *call);
#include "admin/commands.def"
#undef COMMAND

/* An admin_handler, for a struct daemon. */
void admin_dispatch(void *daemon, struct admin_request *request);

/* Runs `work` on a thread of its own, and then replies. Of the daemon it may use only `server` and
 * `stopping`. */
MUST_USE struct status *admin_in_background(struct admin_call *call,
                                            struct status *(*work)(struct admin_call *call));

/* Makes the result {key: []}, and returns the array, borrowed. */
json_t *admin_result_list(struct admin_call *call, const char *key);

/* Consumes `item`. Either may be NULL, for lack of memory. */
MUST_USE struct status *admin_append(json_t *list, json_t *item);

/* A client's bytes as a string, with '?' for what is not UTF-8. */
json_t *admin_text(struct admin_call *call, const char *text);

/* Ends every `top`. */
void admin_dismiss_watchers(struct daemon *daemon);
