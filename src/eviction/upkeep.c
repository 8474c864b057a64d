#include "eviction/upkeep.h"

#include <stdlib.h>

#include "base/hash.h"

/* The rows that max_size drops come from the oldest 1/OLDEST_PART, as a sample finds it. */
#define SAMPLE 256
#define OLDEST_PART 32

/* A writer that waits gets up to this many rows more than it wants, so that the next need not. */
#define MOST_EXTRA_ROWS 16384

/* A sweep for expired rows takes an eighth of expire_after, and at most this long. */
#define LONGEST_SWEEP (10 * MINUTE)

#define MOST_MERGES (INT64_C(1) << 15)

static int compare_times(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

/* A time by which about `rows` rows, or the oldest part, were last used. */
static int64_t estimate_horizon(struct mutable_table *table, int64_t rows)
{
    int64_t times[SAMPLE], now = clock_now();

    latch_wait_for(mutable_latch(table), LATCH_EXCLUSIVE);

    int64_t size = table->store.table.size, count = MIN(size, SAMPLE);
    for (int64_t i = 0; i < count; i++) /* one at random from each stretch */
        times[i] = row_store_used(
            &table->store, (i * size + (int64_t)(random_id() % (uint64_t)size)) / count, now);
    latch_release(mutable_latch(table));
    if (!count)
        return now;

    /* Too early is harmless: there will be another round. */
    qsort(times, (size_t)count, sizeof *times, compare_times);
    return times[MAX(count / OLDEST_PART, MIN(rows, size) * count / size / 2)];
}

static bool drop_oldest(const struct herd *herd, struct mutable_table *table, int64_t *rows)
{
    struct round round = {TABLE_EVICTIONS, estimate_horizon(table, *rows),
                          &table->upkeep.oldest_hand, *rows, INT64_MAX};
    bool has_run = round_run(&round, herd, table);

    *rows = table->store.table.size ? *rows - round.dropped : 0;
    return has_run;
}

static bool drop_expired(const struct herd *herd, struct mutable_table *table, int64_t expire_after)
{
    struct upkeep *upkeep = &table->upkeep;
    struct round round = {TABLE_EXPIRATIONS, clock_now() - expire_after, &upkeep->expiry_hand,
                          INT64_MAX, upkeep->unchecked};
    bool has_run = round_run(&round, herd, table);

    /* Only the rows that stay use up a tick's share. */
    upkeep->unchecked = round.looked ? upkeep->unchecked - round.looked + round.dropped : 0;
    return has_run;
}

static void give_back(struct mutable_table *table)
{
    struct row_store *store = &table->store;

    latch_wait_for(mutable_latch(table), LATCH_EXCLUSIVE);

    int64_t buckets = store->buckets;
    row_store_give_back(store, mutable_most_rows(table), MOST_MERGES);
    table->upkeep.may_shrink = buckets - store->buckets == MOST_MERGES;
    if (table->admission.bytes > mutable_admission_bound(table))
        admission_clear(&table->admission);
    table_release(&store->table);
}

static void hear_callers(struct mutable_table *table)
{
    struct upkeep *upkeep = &table->upkeep;
    int64_t wanted = upkeep->has_callers ? 0 : atomic_exchange(&table->wanted_rows, 0);
    int64_t size = table->store.table.size, most = mutable_most_rows(table);

    upkeep->has_callers |= wanted != 0;
    if (wanted && size + wanted > most)
        upkeep->owed =
            MIN(size + wanted - most, MAX(wanted, size / 32)) + MIN(most / 64, MOST_EXTRA_ROWS);
}

static void begin_tick(struct mutable_table *table)
{
    struct upkeep *upkeep = &table->upkeep;
    int64_t sweep = MAX(MIN(table->policy.expire_after / 8, LONGEST_SWEEP), UPKEEP_TICK);
    size_t max_size = table->policy.max_size;

    upkeep->unchecked = DIVIDE_UP(table->store.table.size * UPKEEP_TICK, sweep);
    upkeep->may_shrink |= table->admission.bytes > mutable_admission_bound(table) ||
                          (max_size && table_bytes(&table->store.table) > max_size);
}

static enum progress after(bool has_run)
{
    return has_run ? PROGRESS_MORE : PROGRESS_BLOCKED;
}

enum progress upkeep_tend(const struct herd *herd, struct mutable_table *table, bool is_tick)
{
    struct upkeep *upkeep = &table->upkeep;
    int64_t expire_after = table->policy.expire_after;

    if (is_tick)
        begin_tick(table);
    hear_callers(table);
    if (upkeep->owed > 0 && table->policy.max_size)
        return after(drop_oldest(herd, table, &upkeep->owed));
    if (upkeep->has_callers) {
        upkeep->has_callers = false;
        upkeep->owed = 0;
        latch_release(&table->door);
        return PROGRESS_MORE;
    }
    if (upkeep->may_shrink) {
        give_back(table);
        return PROGRESS_MORE;
    }

    int64_t excess = table->store.table.size - mutable_most_rows(table);
    if (excess > 0)
        return after(drop_oldest(herd, table, &excess));
    if (expire_after && upkeep->unchecked > 0)
        return after(drop_expired(herd, table, expire_after));
    return PROGRESS_DONE;
}
