#include "base/timeline.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/map.h"

#define NAMES_MAX 100000

struct name {
    struct map_entry entry;
    uint32_t index;
};

atomic_bool timeline_records;

static struct {
    pthread_mutex_t lock;
    struct arena *arena; /* NULL while it is off */
    struct timeline recorded;
    struct map names;
    size_t most_events;
    int64_t from;
} state = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool find_name(const char *text, uint32_t *index)
{
    struct name *name = MAP_FIND(&state.names, text, strlen(text), struct name, entry);

    if (!name) {
        if (state.recorded.name_count == NAMES_MAX ||
            !(text = arena_string(state.arena, span_of(text))) ||
            !(name = arena_alloc(state.arena, 1, sizeof *name)))
            return false;

        struct status *status = map_insert(&state.names, &name->entry, text, strlen(text));
        object_unref(status);
        if (status)
            return false;
        name->index = state.recorded.name_count++;
        state.recorded.names[name->index] = text;
    }
    *index = name->index;
    return true;
}

void timeline_record(enum timeline_kind kind, const char *name, const char *detail, int64_t start)
{
    static _Thread_local char thread_name[16];
    static _Thread_local pid_t thread;
    struct timeline_event event = {start, clock_now(), .kind = kind};
    struct timeline *recorded = &state.recorded;
    char text[256];

    if (!thread) {
        thread = (pid_t)syscall(SYS_gettid);
        pthread_getname_np(pthread_self(), thread_name, sizeof thread_name);
    }
    event.thread = thread;
    snprintf(text, sizeof text, "%.180s:%s", name, detail);
    utf8_repair(text);

    pthread_mutex_lock(&state.lock);
    if (state.arena && event.end >= state.from) {
        event.start = MAX(start, state.from);
        if (recorded->event_count < state.most_events && find_name(text, &event.name) &&
            find_name(thread_name, &event.thread_name))
            recorded->events[recorded->event_count++] = event;
        else
            recorded->dropped++;
    }
    pthread_mutex_unlock(&state.lock);
}

struct status *timeline_start(struct arena *arena, int64_t from, size_t most_events)
{
    struct timeline empty = {arena_reserve(arena, most_events * sizeof *empty.events),
                             arena_reserve(arena, NAMES_MAX * sizeof *empty.names)};

    if (!empty.events || !empty.names)
        return arena_failure(arena);
    pthread_mutex_lock(&state.lock);
    bool was_off = !state.arena;
    if (was_off) {
        state.arena = arena;
        state.recorded = empty;
        state.most_events = most_events;
        state.from = from;
        timeline_records = true;
    }
    pthread_mutex_unlock(&state.lock);
    return was_off ? NULL : status_new(STATUS_ALREADY_EXISTS, "Another profiling session active.");
}

void timeline_stop(struct timeline *timeline)
{
    pthread_mutex_lock(&state.lock);
    timeline_records = false;
    *timeline = state.recorded;
    state.arena = NULL;
    map_clear(&state.names);
    pthread_mutex_unlock(&state.lock);
}
