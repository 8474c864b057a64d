/* SIGTERM in a coordinated cluster: the job is told first, and is served for a while longer so that
 * it can save a checkpoint. For the main thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct daemon;

struct preemption {
    bool is_announced;
    int64_t deadline;
};

/* False if the daemon should drain now instead. */
bool preemption_begin(struct daemon *daemon);
