/* A mutable table, as its rule and the evictor see it. Any thread may read what is atomic. */
#pragma once

#include "table/admission.h"
#include "table/row_store.h"

/* The numbers of its rule, which the roster may change at any time. 0 is not set. */
struct policy {
    atomic_size_t rule; /* its place in the list, from 1 */
    atomic_size_t admit_after, max_size;
    _Atomic int64_t expire_after;
};

#define RECENT_WRITES 64

struct mutable_table {
    struct row_store store;
    struct policy policy;
    struct admission admission;
    _Atomic int64_t promised; /* rows that the writers under way may add */

    /* The sum of the keys' hashes for each of the last batches that trainers wrote, or 0. A table
     * and its optimizer's slots have the same. */
    _Atomic uint64_t recent_writes[RECENT_WRITES];
    atomic_size_t writes;

    /* A writer that finds it at its max_size closes the door, says how many rows it wants, and
     * calls the evictor, which opens the door when it has made room. */
    struct latch door;
    _Atomic int64_t wanted_rows;

    /* The evictor's own */
    struct upkeep {
        bool has_callers, may_shrink;
        int64_t owed;        /* rows to drop before the door opens */
        int64_t unchecked;   /* rows to look at for expiry in this tick */
        int64_t oldest_hand; /* these run down the rows */
        int64_t expiry_hand;
    } upkeep;
};

static inline struct mutable_table *mutable_of(const struct table *table)
{
    return CONTAINER_OF(table, struct mutable_table, store.table);
}

static inline struct latch *mutable_latch(struct mutable_table *mutable)
{
    return &mutable->store.table.resource.latch;
}

/* How many rows fit in its max_size, or ROW_STORE_MOST_ROWS. */
int64_t mutable_most_rows(const struct mutable_table *mutable);

/* What its count of writes may take: 0 if it admits every key. */
size_t mutable_admission_bound(const struct mutable_table *mutable);

/* Before so many rows are written or removed. It may return KERNEL_AGAIN, if a save is under way
 * and there is no memory for their old values. The caller holds the latch. */
MUST_USE struct status *mutable_open_rows(struct mutable_table *mutable, int64_t count);
