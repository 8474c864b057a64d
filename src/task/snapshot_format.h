/* What the writer and the reader of a snapshot agree on. For those two. */
#pragma once

#include "checkpoint/checkpoint.h"
#include "task/snapshot.h"

#define SNAPSHOT_VERSION 2

/* A ticket is this and a name in `variables`, or else a name in `tensors`. */
#define TICKET_OF_VARIABLES "variables/"

/* The manifest has two lists with these columns, and a row for each named resource. */
enum {
    KEY,
    CONTAINER,
    NAME,
    KIND,
    COLUMNS
};

enum list_name {
    VARIABLES,
    OTHERS, /* optional */
    LIST_COUNT
};

static inline const char *list_name(enum list_name list)
{
    return list == VARIABLES ? "variables" : "resources";
}

static inline MUST_USE struct status *snapshot_name(struct arena *arena, const char *stem,
                                                    const char *suffix, struct span *name)
{
    const char *joined = arena_printf(arena, "%s%s", stem, suffix);

    if (!joined)
        return arena_failure(arena);
    *name = span_of(joined);
    return NULL;
}

static inline void snapshot_count_image(struct snapshot_summary *summary,
                                        const struct image_summary *image)
{
    *summary = (struct snapshot_summary){image->variables, image->tables, image->other_resources,
                                         image->sessions, image->bytes};
}
