/* The command `top`: a frame of rates every second, sent as progress. The last is the result. */
#include "base/memory.h"
#include "daemon/commands/dispatch.h"
#include "daemon/statistics.h"

#define INTERVAL (SECOND / MICROSECOND)

struct watcher {
    struct list link;
    struct admin_call *call;
    sd_event_source *timer;
    struct sample *before;
    uint64_t frames_left;
};

static json_t *next_frame(struct watcher *watcher)
{
    struct daemon *daemon = watcher->call->daemon;
    struct sample *now = sample_take(daemon->task);

    if (!now)
        return NULL;

    json_t *frame = json_pack("{ss ss}", "task", daemon->task->name, "state",
                              drain_state_names[daemon->drain.state]);
    json_object_update_new(frame, statistics_json(now, watcher->before));
    mem_free(watcher->before);
    watcher->before = now;
    return frame;
}

static void dismiss(struct watcher *watcher)
{
    admin_reply(watcher->call->request, NULL, next_frame(watcher));
    list_remove(&watcher->link);
    sd_event_source_disable_unref(watcher->timer);
    mem_free(watcher->before);
    object_unref(watcher->call);
}

static int on_interval(sd_event_source *timer, UNUSED uint64_t time, void *self)
{
    struct watcher *watcher = self;

    if (!--watcher->frames_left || admin_client_has_left(watcher->call->request)) {
        dismiss(watcher);
        return 0;
    }
    admin_progress(watcher->call->request, next_frame(watcher));
    sd_event_source_set_time_relative(timer, INTERVAL);
    return sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

struct status *admin_top(struct admin_call *call)
{
    const char *count = admin_argument(call->request, 0);
    struct watcher *watcher;

    ARENA_TRY(call->arena, watcher, 1);
    watcher->frames_left = UINT64_MAX;
    if (count &&
        (!span_to_unsigned(span_of(count), 10, &watcher->frames_left) || !watcher->frames_left))
        return invalid_argument("COUNT must be a number above 0, not \"%s\"", count);

    watcher->before = sample_take(call->daemon->task);
    if (!watcher->before ||
        sd_event_add_time_relative(call->daemon->loop, &watcher->timer, CLOCK_MONOTONIC, INTERVAL,
                                   INTERVAL / 100, on_interval, watcher) < 0) {
        mem_free(watcher->before);
        return status_no_memory();
    }
    watcher->call = object_ref(call);
    list_append(&call->daemon->watchers, &watcher->link);
    return NULL;
}

void admin_dismiss_watchers(struct daemon *daemon)
{
    LIST_EACH (watcher, &daemon->watchers, struct watcher, link)
        dismiss(watcher);
}
