/* What the threads do while a profile is being taken. There is one for the process, and any thread
 * may record. While it is off, that costs one load. */
#pragma once

#include "base/arena.h"
#include "base/clock.h"

enum timeline_kind {
    TIMELINE_KERNEL,
    TIMELINE_CALL,
    TIMELINE_WAIT
};

struct timeline_event {
    int64_t start, end; /* on clock_now's scale */
    uint32_t name;      /* an index into the names */
    int32_t thread;
    uint32_t thread_name; /* likewise */
    enum timeline_kind kind;
};

extern atomic_bool timeline_records;

static inline bool timeline_is_on(void)
{
    return atomic_load_explicit(&timeline_records, memory_order_relaxed);
}

/* Something that began at `start` and ends now on this thread. It is called "name:detail". */
void timeline_record(enum timeline_kind kind, const char *name, const char *detail, int64_t start);

struct timeline {
    struct timeline_event *events;
    const char **names;
    size_t event_count, name_count;
    size_t dropped; /* for lack of room */
};

/* Records what ends after `from`, until timeline_stop. It fails if it is on already. What is
 * recorded goes to `arena`, which nobody else may use meanwhile. */
MUST_USE struct status *timeline_start(struct arena *arena, int64_t from, size_t most_events);
void timeline_stop(struct timeline *timeline);
