/* The process that the launcher started stays, from the first restart on, as the keeper of all
 * later ones. It is their parent, and they die with it. It passes signals to the one that serves,
 * passes that one's notices to the service manager, and ends as that one ends.
 *
 * They speak to it in letters on one line, which all of them share, and which only the one that
 * serves reads. Only the main thread may call these. */
#pragma once

#include <systemd/sd-event.h>

#include "base/status.h"

struct keeper;

/* `config_path` may be NULL, and must last. `line` gets the other end, which the caller owns. */
MUST_USE struct status *keeper_new(sd_event *loop, const char *config_path, struct keeper **keeper,
                                   int *line);
void keeper_free(struct keeper *keeper);

void keeper_pass_on(struct keeper *keeper, int signal);

/* For SIGCHLD. It reaps every child, as a container's first process must. `keeper` may be NULL. */
void keeper_reap(struct keeper *keeper);

/* Whether a later process has served, and has ended. */
bool keeper_is_bereft(const struct keeper *keeper);

/* Dies of the signal that ended that process, if it can. Otherwise returns the code to exit with.
 */
int keeper_follow(const struct keeper *keeper);
