/* The command `pause`, for the main thread. Its two states are among the drain's.
 *
 *     serving --> pausing --> paused --> draining
 *        ^-----------+----------+ resume, or the deadline while pausing
 */
#pragma once

#include "admin/socket.h"

struct daemon;

struct pause {
    int64_t began, timeout, last_progress;
    struct list requests;
    sd_event_source *poll;
};

MUST_USE struct status *pause_init(struct daemon *daemon);
void pause_done(struct pause *pause);

bool pause_is_on(const struct daemon *daemon);

/* Unless it fails, `request` is answered when no step is under way, or at the deadline. A pause
 * that has begun keeps its own. */
MUST_USE struct status *pause_begin(struct daemon *daemon, int64_t timeout,
                                    struct admin_request *request);

/* Serves what was held, if the daemon is pausing or paused. The caller sets the next state. */
void pause_end(struct daemon *daemon, const char *cause);
