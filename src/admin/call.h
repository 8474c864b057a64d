/* An admin command, as its handler sees it. A handler runs on the main thread and must not block,
 * unless its row says `is_slow`: it then has a thread of its own, and must not touch `daemon`. */
#pragma once

#include "admin/socket.h"
#include "base/arena.h"
#include "base/cancel.h"

/* A counted object. A handler that goes on after it has returned takes a reference. */
struct admin_call {
    struct object object;
    struct task *task;
    struct daemon *daemon;
    const struct cancellation *stopping; /* for a slow handler to give up at */
    struct admin_request *request;
    struct arena *arena; /* lasts as long as the call */
    json_t *result;
};

/* Sets call->result, or fails, or both. But one that `waits` and is not slow sees to the reply
 * itself, unless it fails. */
#define COMMAND(name, ...) MUST_USE struct status *admin_##name(struct admin_call *call);
#include "admin/commands.def"
#undef COMMAND

/* Makes the result {key: []}, and returns the array, borrowed. */
json_t *admin_result_list(struct admin_call *call, const char *key);

/* Consumes `item`. Either may be NULL, for lack of memory. */
MUST_USE struct status *admin_append(json_t *list, json_t *item);

/* A client's bytes as a string, with '?' for what is not UTF-8. */
json_t *admin_text(struct admin_call *call, const char *text);
