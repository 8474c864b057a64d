#include "daemon/heartbeat.h"

#include <inttypes.h>
#include <stdlib.h>
#include <systemd/sd-daemon.h>

#include "daemon/notify.h"

/* What the service manager allows beyond what we know that we need. */
#define MARGIN (30 * SECOND)

void heartbeat_extend_timeout(int64_t needed)
{
    notify("EXTEND_TIMEOUT_USEC=%" PRId64, (MAX(needed, 0) + MARGIN) / MICROSECOND);
}

static void beat(struct timer *timer)
{
    struct heartbeat *heartbeat = CONTAINER_OF(timer, struct heartbeat, timer);

    notify("WATCHDOG=1");
    heartbeat_extend_timeout(0);
    timer_set(heartbeat->timers, timer, clock_now() + heartbeat->interval);
}

void heartbeat_start(struct heartbeat *heartbeat)
{
    uint64_t watchdog;

    *heartbeat = (struct heartbeat){.interval = SECOND / 2};
    if (getenv("NOTIFY_SOCKET"))
        object_unref(timers_new(&heartbeat->timers));
    if (!heartbeat->timers)
        return;
    if (sd_watchdog_enabled(false, &watchdog) > 0 && watchdog < 2 * SECOND / MICROSECOND)
        heartbeat->interval = (int64_t)watchdog * MICROSECOND / 4;
    timer_init(&heartbeat->timer, beat);
    timer_set(heartbeat->timers, &heartbeat->timer, clock_now() + heartbeat->interval);
}

void heartbeat_stop(struct heartbeat *heartbeat)
{
    if (heartbeat->timers)
        timer_stop_and_wait(heartbeat->timers, &heartbeat->timer);
    timers_free(heartbeat->timers);
}
