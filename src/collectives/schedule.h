/* Who sends what to whom: TensorFlow's rings and trees, as one member sees them. The task has one
 * device, so all its transfers are with other tasks. Any thread may call this. */
#pragma once

#include "collectives/collectives.h"
#include "collectives/group.h"

enum move_kind {
    MOVE_SEND,    /* elements of the input */
    MOVE_RECEIVE, /* into the output */
    MOVE_MERGE,   /* likewise, and the input is folded in */
    MOVE_FINISH,  /* likewise, as the last member to do so */
    MOVE_FORWARD, /* elements of the output, once the receive that it follows in the list is done */
};

struct move {
    enum move_kind kind;
    int peer; /* its rank */
    int64_t offset, count;
    char suffix[40]; /* of the buffer's key */
};

struct schedule {
    struct move *moves;
    size_t count;

    /* The elements that go from the input to the output without travelling. */
    int64_t kept_from, kept_to, kept_count;
};

/* `source_rank` counts only for a broadcast. The moves belong to `arena`. */
MUST_USE struct status *schedule_make(struct arena *arena, const struct collective *collective,
                                      const struct group *group, int rank, int source_rank,
                                      struct schedule *schedule);
