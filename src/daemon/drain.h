/* Draining and stopping, for the main thread.
 *
 *     serving --> draining --> drained --> (if final) snapshot written, ports closed, exit
 *        ^-----------+------------+ resume, unless final
 *
 * The first time that the snapshot fails, the drain stops being final.
 */
#pragma once

#include "admin/socket.h"
#include "daemon/background.h"

struct daemon;

enum drain_state {
    DRAIN_SERVING,
    DRAIN_DRAINING,
    DRAIN_DRAINED,
    DRAIN_PAUSING, /* see pause.h */
    DRAIN_PAUSED
};

/* In the order of the enum, ending with NULL. */
extern const char *const drain_state_names[];

struct drain {
    enum drain_state state;
    bool is_final;  /* the daemon exits afterwards */
    bool is_closed; /* and is ready to */
    int64_t began, ended, deadline, last_progress;
    size_t steps_cut;
    struct list drain_requests, shutdown_requests;
    sd_event_source *poll;

    struct status *snapshot_failure; /* the last, until a resume */
    bool has_stayed_up;              /* though the service manager was told of a stop */

    /* Closing, which has a thread of its own. The main one reads the rest afterwards. */
    struct background closing;
    bool replies_were_cut;
    struct status *written;
};

MUST_USE struct status *drain_init(struct daemon *daemon);
void drain_done(struct drain *drain);

/* `request` is answered when the drain has ended. */
void drain_begin(struct daemon *daemon, struct admin_request *request);
MUST_USE struct status *drain_resume(struct daemon *daemon);

/* A final drain. `request`, which may be NULL, is answered by drain_conclude. */
void drain_and_stop(struct daemon *daemon, const char *cause, struct admin_request *request);

/* Brings the deadline of a final drain forward to now. */
void drain_hurry(struct daemon *daemon);

/* Call every second. */
void drain_tick(struct daemon *daemon);

/* Once closed, and the daemon holds nothing that its successor needs. Returns the exit code. */
int drain_conclude(struct drain *drain);
