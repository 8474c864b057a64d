/* One short round of dropping rows. For the evictor's thread alone.
 *
 * An optimizer keeps its slots in tables of their own, and nothing in a graph says whose they are.
 * But they are written with the same batches of keys as their rows, and so tables under one rule
 * that were lately written alike are a family. A key's last use is its latest in any of them, and
 * it leaves them all in the same round. */
#pragma once

#include "table/mutable.h"

/* The mutable tables that there are. */
struct herd {
    struct mutable_table **tables;
    size_t count;
};

struct round {
    enum table_counter cause;
    int64_t horizon;    /* rows that were last used no later than this go */
    int64_t *hand;      /* the search goes down from this row, and moves it on */
    int64_t most_rows;  /* to drop */
    int64_t most_looks; /* rows to look at */

    int64_t dropped, looked; /* results */
};

/* False if it can do nothing now, for lack of memory. It takes each table's latch, one at a time.
 */
bool round_run(struct round *round, const struct herd *herd, struct mutable_table *table);
