#include "eviction/round.h"

#include <stdlib.h>

#include "base/clock.h"

/* A round holds a latch for a few hundred microseconds. */
#define MOST_ROWS 4096
#define MOST_BYTES MIB
#define MOST_LOOKS (INT64_C(1) << 17)

struct candidates {
    struct tensor *keys;
    int64_t count, now;
    int64_t used[MOST_ROWS]; /* last, in any of the family */
    struct row_store *store; /* that is being asked */
};

/* Families */

static size_t recall_writes(const struct mutable_table *table, uint64_t writes[RECENT_WRITES])
{
    size_t count = 0;

    for (size_t i = 0; i < RECENT_WRITES; i++)
        count += (writes[count] = table->recent_writes[i]) != 0;
    return count;
}

static bool have_similar_sizes(const struct table *a, const struct table *b)
{
    int64_t size_a = a->size, size_b = b->size;

    return llabs(size_a - size_b) <= size_a / 16;
}

/* A quarter of the writes is enough: trainers that run at once reach the two in different orders.
 * Of a table that has only just been restored, nothing is known but its size. */
static bool were_written_alike(const struct mutable_table *a, const struct mutable_table *b)
{
    uint64_t of_a[RECENT_WRITES], of_b[RECENT_WRITES];
    size_t count_a = recall_writes(a, of_a), count_b = recall_writes(b, of_b), shared = 0;

    if (!count_a || !count_b)
        return have_similar_sizes(&a->store.table, &b->store.table);
    for (size_t i = 0; i < count_a; i++) {
        size_t j = 0;

        while (j < count_b && of_b[j] != of_a[i])
            j++;
        shared += j < count_b;
    }
    return 4 * shared >= MIN(count_a, count_b);
}

static bool are_related(const struct mutable_table *a, const struct mutable_table *b)
{
    return a->policy.rule == b->policy.rule &&
           a->store.table.options.key_dtype == b->store.table.options.key_dtype &&
           were_written_alike(a, b);
}

/* The table itself comes last: its writers go on as soon as it has room. */
static struct status *find_family(struct arena *arena, const struct herd *herd,
                                  struct mutable_table *table, struct herd *family)
{
    if (!(family->tables = arena_alloc(arena, herd->count, sizeof(void *))))
        return arena_failure(arena);
    for (size_t i = 0; i < herd->count; i++)
        if (herd->tables[i] != table && are_related(table, herd->tables[i]))
            family->tables[family->count++] = herd->tables[i];
    family->tables[family->count++] = table;
    return NULL;
}

/* Choosing */

/* Rows that move into a gap come from the end, which a hand that goes down has seen. */
static void pick(struct round *round, struct mutable_table *table, struct candidates *candidates)
{
    const struct row_store *store = &table->store;
    const struct column *keys = &store->table.keys;

    latch_wait_for(mutable_latch(table), LATCH_EXCLUSIVE);

    int64_t size = store->table.size, row = MIN(*round->hand, size);
    int64_t most_looks = MIN(MIN(round->most_looks, MOST_LOOKS), size);
    for (; round->looked < most_looks && candidates->count < candidates->keys->count;
         round->looked++) {
        row = (row ? row : size) - 1;
        if (row_store_used(store, row, candidates->now) > round->horizon)
            continue;
        candidates->used[candidates->count] = INT64_MIN;
        column_copy_out(keys, column_row_in(keys, candidates->keys, candidates->count++),
                        column_row(keys, row));
    }
    *round->hand = row;
    latch_release(mutable_latch(table));
}

/* The row learns of a later use too, and so is not picked again until that is old. */
static void compare_use(void *context, const struct probe *probe, int64_t index)
{
    struct candidates *candidates = context;

    if (probe->row == NO_ROW)
        return;

    int64_t own = row_store_used(candidates->store, probe->row, candidates->now);
    if (own < candidates->used[index])
        row_store_set_used(candidates->store, probe->row, candidates->used[index]);
    else
        candidates->used[index] = own;
}

static struct status *ask(struct mutable_table *table, struct candidates *candidates)
{
    struct probes probes;

    candidates->store = &table->store;
    latch_wait_for(mutable_latch(table), LATCH_SHARED);
    ROW_STORE_EACH_PART (&probes, &table->store, candidates->keys, candidates->count)
        row_store_visit(&table->store, &probes, compare_use, candidates);

    struct status *status = mutable_open_rows(table, candidates->count);
    latch_release(mutable_latch(table));
    return status;
}

static void keep_stale(struct candidates *candidates, int64_t horizon)
{
    struct tensor *keys = candidates->keys;
    int64_t count = 0;

    for (int64_t i = 0; i < candidates->count; i++)
        if (candidates->used[i] <= horizon)
            elements_copy(keys->dtype, tensor_element(keys, count++), tensor_element(keys, i), 1);
    candidates->count = count;
}

/* Dropping */

static int64_t drop(struct mutable_table *table, const struct candidates *candidates,
                    enum table_counter cause)
{
    latch_wait_for(mutable_latch(table), LATCH_EXCLUSIVE);

    int64_t count = row_store_remove(&table->store, candidates->keys, candidates->count);
    table_count(&table->store.table, cause, count);
    table->upkeep.may_shrink = true;
    latch_release(mutable_latch(table));
    return count;
}

static struct status *run(struct arena *arena, struct round *round, const struct herd *herd,
                          struct mutable_table *table)
{
    size_t most_rows = MIN(DIVIDE_UP(MOST_BYTES, row_store_row_bytes(&table->store)), MOST_ROWS);
    struct candidates candidates = {.now = clock_now()};
    struct herd family = {0};

    TRY(tensor_new(table->store.table.options.key_dtype,
                   SHAPE_OF(MIN(round->most_rows, (int64_t)most_rows)), &candidates.keys));
    TRY(arena_adopt(arena, candidates.keys));
    pick(round, table, &candidates);
    if (!candidates.count)
        return NULL;
    TRY(find_family(arena, herd, table, &family));
    for (size_t i = 0; i < family.count; i++)
        TRY(ask(family.tables[i], &candidates));
    keep_stale(&candidates, round->horizon);
    for (size_t i = 0; i < family.count && candidates.count; i++)
        round->dropped = drop(family.tables[i], &candidates, round->cause);
    return NULL;
}

bool round_run(struct round *round, const struct herd *herd, struct mutable_table *table)
{
    struct arena *arena = NULL;
    struct status *status = arena_new(&arena);

    if (!status)
        status = run(arena, round, herd, table);
    object_unref(arena);
    object_unref(status); /* KERNEL_AGAIN too: this thread has nobody to hand an obstacle to */
    return !status;
}
