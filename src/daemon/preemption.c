#include "daemon/preemption.h"

#include "coordination/coordination.h"
#include "daemon/config/units.h"
#include "daemon/daemon.h"
#include "daemon/heartbeat.h"

#define POLL_INTERVAL (50 * MILLISECOND)

static int on_poll(sd_event_source *poll, UNUSED uint64_t time, void *self)
{
    struct daemon *daemon = self;

    if (clock_now() >= daemon->preemption.deadline) {
        drain_and_stop(daemon, "drain.preemption_grace is over", NULL);
    } else if (!coordination_is_on(daemon->task)) {
        drain_and_stop(daemon, "preempted, and the job has left", NULL);
    } else {
        sd_event_source_set_time_relative(poll, POLL_INTERVAL / MICROSECOND);
        return sd_event_source_set_enabled(poll, SD_EVENT_ONESHOT);
    }
    return 0;
}

bool preemption_begin(struct daemon *daemon)
{
    struct preemption *preemption = &daemon->preemption;
    int64_t grace = daemon->config->preemption_grace;

    if (preemption->is_announced || !coordination_announce_preemption(daemon->task))
        return false;
    preemption->is_announced = true;
    preemption->deadline = clock_now() + grace;
    if (!grace || daemon->drain.state != DRAIN_SERVING ||
        sd_event_add_time(daemon->loop, NULL, CLOCK_MONOTONIC, 0, 1, on_poll, daemon) < 0)
        return false;
    log_info("SIGTERM: publishing the preemption notice, and serving for at most %s more",
             DURATION_STRING(grace));
    heartbeat_extend_timeout(grace);
    return true;
}
