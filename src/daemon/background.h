/* Slow work, done on a thread of its own so that the event loop goes on. It does not use the
 * compute pool, which may be saturated just when an operator asks. */
#pragma once

#include <pthread.h>
#include <systemd/sd-event.h>

#include "base/status.h"

/* Embedded in whatever is to be done. */
struct background {
    void (*work)(struct background *background);   /* on the new thread */
    void (*finish)(struct background *background); /* then on the loop's; it may free this */
    pthread_t thread;
    sd_event_source *source;
    int done; /* an eventfd */
};

/* Call on the loop's thread. On failure neither function is called. */
MUST_USE struct status *background_start(struct background *background, sd_event *loop);

/* For what must be done: without a thread, it calls both functions itself. */
void background_start_or_run(struct background *background, sd_event *loop);
