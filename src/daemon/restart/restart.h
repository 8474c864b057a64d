/* The command `restart`, and what becomes of a process that has handed over. For the main thread.
 *
 *     serving --> restarting --> retired: it frees its state, and passes calls on (rpc/relay.h)
 *        ^------------+ failure              until no connection is left
 *
 * Then it exits, unless it is the keeper (keeper.h). */
#pragma once

#include "admin/socket.h"
#include "daemon/background.h"
#include "daemon/restart/handover.h"
#include "daemon/restart/keeper.h"
#include "daemon/restart/mover.h"

struct daemon;

struct restart {
    enum {
        RESTART_NONE,
        RESTART_UNDER_WAY,
        RESTART_RETIRED
    } state;
    int64_t count;

    struct keeper *keeper; /* only in the first process, from its first restart on */
    int line;              /* to the keeper, or -1 */
    sd_event_source *signals_passed_on;
    struct settler settler;

    /* Of the one under way. */
    struct admin_request *request;
    struct list postponed; /* admin requests */
    int stop_signal;       /* that came meanwhile, or 0 */
    bool is_reload_due;
    struct cancellation cancellation;
    struct background background;
    struct handover_plan plan;
    struct handover_result result;
    struct status *failure;
    int64_t began;

    /* Once retired. */
    sd_event_source *poll;
    bool has_shed, has_clients;
};

void restart_init(struct restart *restart);

/* Stops using the task, which is about to be freed. */
void restart_let_go(struct restart *restart);
void restart_done(struct restart *restart);

/* In a process that has just taken over. It takes over `line`. */
void restart_arrive(struct daemon *daemon, int line, int64_t count);

/* Unless it fails, `request` is answered when the new process serves, or has failed. */
MUST_USE struct status *restart_begin(struct daemon *daemon, int64_t timeout,
                                      struct admin_request *request);

/* These are true if they have dealt with it. During a restart, whatever could change something
 * waits for the outcome, and a signal to stop calls the restart off. */
bool restart_takes_signal(struct daemon *daemon, int signal);
bool restart_takes_request(struct daemon *daemon, struct admin_request *request);

/* Whether a retired process has no more use for its task. */
bool restart_has_left(const struct restart *restart);
