/* There is one plane. Each thread has a line for its kernels, and one each for the calls and the
 * waits that ended on it, since those overlap. */
#include "profiler/xspace.h"

#include <stdio.h>
#include <stdlib.h>

#define PICOSECONDS 1000 /* in a nanosecond */

enum {
    SPACE_PLANE = 1,
    SPACE_WARNING = 3,
    SPACE_HOST = 4,

    PLANE_NAME = 2,
    PLANE_LINE = 3,
    PLANE_EVENT_NAME = 4, /* a map from ids to messages with an id and a name */
    ID = 1,
    NAME = 2,

    LINE_EVENT = 4,
    EVENT_OFFSET = 2,
    EVENT_DURATION = 3
};

static int64_t line_of(const struct timeline_event *event)
{
    return (int64_t)event->thread * 4 + event->kind;
}

static int compare_events(const void *left, const void *right)
{
    const struct timeline_event *a = left, *b = right;
    int64_t order = line_of(a) != line_of(b) ? line_of(a) - line_of(b) : a->start - b->start;

    return (order > 0) - (order < 0);
}

/* Returns the first event of the next line. */
static size_t write_line(struct wire_writer *plane, const struct timeline *timeline, size_t index,
                         int64_t began)
{
    static const char *const kinds[] = {
        [TIMELINE_KERNEL] = "", [TIMELINE_CALL] = " calls", [TIMELINE_WAIT] = " waits"};
    const struct timeline_event *first = &timeline->events[index];
    struct wire_writer line = {0}, encoded = {0};
    char name[64];

    snprintf(name, sizeof name, "%s/%d%s", timeline->names[first->thread_name], (int)first->thread,
             kinds[first->kind]);
    wire_write_varint_field(&line, ID, (uint64_t)line_of(first));
    wire_write_bytes_field(&line, NAME, span_of(name));
    for (; index < timeline->event_count && line_of(&timeline->events[index]) == line_of(first);
         index++) {
        const struct timeline_event *event = &timeline->events[index];

        wire_write_varint_field(&encoded, ID, event->name + 1);
        wire_write_varint_field(&encoded, EVENT_OFFSET,
                                (uint64_t)(event->start - began) * PICOSECONDS);
        wire_write_varint_field(&encoded, EVENT_DURATION,
                                (uint64_t)(event->end - event->start) * PICOSECONDS);
        wire_write_nested(&line, LINE_EVENT, &encoded);
    }
    wire_write_nested(plane, PLANE_LINE, &line);
    return index;
}

void xspace_encode(struct wire_writer *writer, struct timeline *timeline, int64_t began,
                   const char *host)
{
    struct wire_writer plane = {0}, entry = {0}, named = {0};
    char warning[128];

    qsort(timeline->events, timeline->event_count, sizeof *timeline->events, compare_events);
    wire_write_bytes_field(&plane, PLANE_NAME, span_of("/host:CPU"));
    for (size_t i = 0; i < timeline->event_count;)
        i = write_line(&plane, timeline, i, began);
    for (size_t i = 0; i < timeline->name_count; i++) {
        wire_write_varint_field(&named, ID, i + 1);
        wire_write_bytes_field(&named, NAME, span_of(timeline->names[i]));
        wire_write_varint_field(&entry, ID, i + 1);
        wire_write_nested(&entry, NAME, &named);
        wire_write_nested(&plane, PLANE_EVENT_NAME, &entry);
    }
    wire_write_nested(writer, SPACE_PLANE, &plane);
    snprintf(warning, sizeof warning, "%zu events had no room; take a shorter profile",
             timeline->dropped);
    if (timeline->dropped)
        wire_write_bytes_field(writer, SPACE_WARNING, span_of(warning));
    wire_write_bytes_field(writer, SPACE_HOST, span_of(host));
}
