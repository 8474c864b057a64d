/* Keeps the service manager from killing the daemon while the main thread is at long work outside
 * its event loop, such as loading a snapshot. For the main thread. */
#pragma once

#include "base/timer.h"

struct heartbeat {
    struct timers *timers;
    struct timer timer;
    int64_t interval;
};

/* Does nothing without a service manager, or if no thread can be had. */
void heartbeat_start(struct heartbeat *heartbeat);
void heartbeat_stop(struct heartbeat *heartbeat);

/* Asks the service manager to wait this long, and a margin, for a start or a stop. Any thread. */
void heartbeat_extend_timeout(int64_t needed);
