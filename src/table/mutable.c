/* MutableHashTable and TFRA's tables. Look-ups and writes share the latch. A write first makes sure
 * of room for all the keys that it may add, so that it happens whole or not at all. */
#include "table/mutable.h"

#include "base/clock.h"
#include "resource/update.h"
#include "table/roster.h"

/* One batch, on its way through the stripes. */
struct pass {
    struct mutable_table *mutable;
    const struct batch *batch;
    const struct findings *findings;
    const struct accumulation *accumulation;
    size_t admit_after, admission_bound;

    int64_t now;
    int64_t absent, added, rejected; /* keys */
    uint64_t key_sum;
};

static void run(struct pass *pass, probe_fn *visit)
{
    struct row_store *store = &pass->mutable->store;
    struct probes probes;

    pass->now = clock_now();
    pass->absent = 0;
    ROW_STORE_EACH_PART (&probes, store, pass->batch->keys, pass->batch->count)
        row_store_visit(store, &probes, visit, pass);
}

/* Looking up */

static void use_row(void *context, const struct probe *probe, UNUSED int64_t index)
{
    struct pass *pass = context;

    if (probe->row == NO_ROW)
        pass->absent++;
    else
        row_store_set_used(&pass->mutable->store, probe->row, pass->now);
}

static void read_row(void *context, const struct probe *probe, int64_t index)
{
    const struct pass *pass = context;

    use_row(context, probe, index);
    table_give(&pass->mutable->store.table, pass->batch, index, probe->row, pass->findings);
}

static struct status *find(struct table *table, const struct batch *batch,
                           const struct findings *findings)
{
    struct pass pass = {mutable_of(table), batch, findings};

    run(&pass, read_row);
    table_count_hits(table, batch, batch->count - pass.absent);
    return NULL;
}

/* Room */

static size_t bound_for(size_t admit_after, size_t max_size)
{
    return admit_after > 1 ? admission_bound(max_size) : 0;
}

size_t mutable_admission_bound(const struct mutable_table *mutable)
{
    return bound_for(mutable->policy.admit_after, mutable->policy.max_size);
}

int64_t mutable_most_rows(const struct mutable_table *mutable)
{
    const struct table *table = &mutable->store.table;
    size_t max_size = mutable->policy.max_size, size = (size_t)table->size;
    size_t strings = table->keys.string_bytes + table->values.string_bytes;
    size_t row_bytes = row_store_row_bytes(&mutable->store) + (size ? DIVIDE_UP(strings, size) : 0);

    if (!max_size)
        return ROW_STORE_MOST_ROWS;
    max_size -= MIN(max_size, bound_for(mutable->policy.admit_after, max_size));
    return (int64_t)MIN(max_size / row_bytes, (size_t)ROW_STORE_MOST_ROWS);
}

struct status *mutable_open_rows(struct mutable_table *mutable, int64_t count)
{
    struct column *keys = &mutable->store.table.keys, *values = &mutable->store.table.values;

    /* Nobody but moments sees the columns, so they are never replaced by copies. */
    TRY(update_some(&keys->tensor, true, count, keys->row_bytes));
    return update_some(&values->tensor, true, count, values->row_bytes);
}

static bool promise_room(const struct pass *pass, int64_t rows)
{
    struct mutable_table *mutable = pass->mutable;
    int64_t promised = atomic_fetch_add(&mutable->promised, rows) + rows;

    if (!rows || (mutable->store.table.size + promised <= mutable->store.room &&
                  admission_has_room(&mutable->admission, promised, pass->admission_bound)))
        return true;
    mutable->promised -= rows;
    return false;
}

static struct status *wait_for_evictor(struct mutable_table *mutable, int64_t rows)
{
    /* In this order, the evictor is sure to come after the door has closed. */
    if (latch_try(&mutable->door, LATCH_EXCLUSIVE, true) || rows > mutable->wanted_rows)
        mutable->wanted_rows = rows;
    roster_call_evictor();
    return resource_await(&mutable->store.table.resource, &mutable->door);
}

static struct status *grow(const struct pass *pass, int64_t rows)
{
    struct mutable_table *mutable = pass->mutable;
    struct row_store *store = &mutable->store;
    int64_t size = store->table.size, most = mutable_most_rows(mutable);

    TRY(admission_reserve(&mutable->admission, rows, pass->admission_bound));
    if (size + rows <= store->room)
        return NULL;
    /* A batch that is larger than the whole table goes into it when it is empty. */
    if (mutable->policy.max_size && size + rows > most && size)
        return wait_for_evictor(mutable, rows);
    return row_store_reserve(store, size + rows, most);
}

static struct status *make_room(const struct pass *pass, int64_t rows)
{
    struct table *table = &pass->mutable->store.table;

    TRY(resource_acquire(&table->resource, LATCH_EXCLUSIVE));
    struct status *status = grow(pass, rows);
    table_release(table);
    return status;
}

/* Writing */

/* The new row of an absent key, or NO_ROW if it has yet to earn one. */
static int64_t admit(struct pass *pass, const struct probe *probe)
{
    if (pass->admit_after > 1 &&
        !admission_count(&pass->mutable->admission, probe->hash, pass->admit_after)) {
        pass->rejected++;
        return NO_ROW;
    }
    pass->added++;
    return row_store_add(&pass->mutable->store, probe);
}

static void write_row(void *context, const struct probe *probe, int64_t index)
{
    struct pass *pass = context;
    const struct accumulation *accumulation = pass->accumulation;
    struct row_store *store = &pass->mutable->store;
    struct column *values = &store->table.values;
    int64_t row = row_store_row(store, probe);

    pass->key_sum += probe->hash;
    if (accumulation && !accumulation->exists[index] != (row == NO_ROW))
        return;
    if (accumulation && row != NO_ROW) {
        column_open_row(values, row);
        accumulation->add(values->tensor, row, pass->batch->values, index, values->width);
    } else {
        if (row == NO_ROW && (row = admit(pass, probe)) == NO_ROW)
            return;
        column_write(values, row, column_row_in(values, pass->batch->values, index));
    }
    row_store_set_used(store, row, pass->now);
}

/* Sets `lacking` to the rows that it needs room for, or to 0 if it has written the batch. */
static struct status *try_to_write(struct pass *pass, int64_t *lacking)
{
    struct mutable_table *mutable = pass->mutable;
    int64_t rows = pass->batch->count;

    TRY(mutable_open_rows(mutable, rows));
    if (!promise_room(pass, rows)) {
        /* Most keys may be there already. Using them now keeps them from the evictor. */
        run(pass, use_row);
        rows = pass->absent;
        if (!promise_room(pass, rows)) {
            *lacking = rows;
            return NULL;
        }
    }
    run(pass, write_row);
    mutable->promised -= rows;
    table_count(&mutable->store.table, TABLE_ADMISSIONS, pass->added);
    table_count(&mutable->store.table, TABLE_REJECTIONS, pass->rejected);
    if (pass->key_sum && !pass->batch->is_restore)
        mutable->recent_writes[mutable->writes++ % RECENT_WRITES] = pass->key_sum;
    *lacking = 0;
    return NULL;
}

static struct status *write_batch(struct table *table, const struct batch *batch,
                                  const struct accumulation *accumulation)
{
    struct pass pass = {mutable_of(table), batch, .accumulation = accumulation};
    int64_t lacking;

    pass.admit_after = batch->is_restore ? 0 : pass.mutable->policy.admit_after;
    pass.admission_bound = bound_for(pass.admit_after, pass.mutable->policy.max_size);
    for (;;) {
        TRY(resource_acquire(&table->resource, LATCH_SHARED));
        struct status *status = try_to_write(&pass, &lacking);
        resource_release(&table->resource);
        if (status || !lacking)
            return status;
        TRY(make_room(&pass, lacking));
    }
}

static struct status *insert(struct table *table, const struct batch *batch)
{
    return write_batch(table, batch, NULL);
}

/* With the latch held exclusively */

static struct status *remove_keys(struct table *table, const struct batch *batch)
{
    struct mutable_table *mutable = mutable_of(table);

    TRY(mutable_open_rows(mutable, batch->count));

    int64_t removed = row_store_remove(&mutable->store, batch->keys, batch->count);
    row_store_give_back(&mutable->store, mutable_most_rows(mutable), 2 * removed);
    return NULL;
}

static void forget_writes(struct mutable_table *mutable)
{
    admission_clear(&mutable->admission);
    for (size_t i = 0; i < RECENT_WRITES; i++)
        mutable->recent_writes[i] = 0;
}

static struct status *clear(struct table *table, UNUSED const struct batch *batch)
{
    row_store_clear(row_store_of(table));
    forget_writes(mutable_of(table));
    return NULL;
}

static struct status *import(struct table *table, const struct batch *batch)
{
    TRY(row_store_import(row_store_of(table), batch));
    forget_writes(mutable_of(table));
    return NULL;
}

static size_t index_bytes(const struct table *table)
{
    return row_store_index_bytes(table) + mutable_of(table)->admission.bytes;
}

static void done(struct table *table)
{
    admission_clear(&mutable_of(table)->admission);
    latch_done(&mutable_of(table)->door);
    row_store_done(table);
}

const struct table_kind mutable_table_kind = {.name = "mutable",
                                              .find = find,
                                              .insert = insert,
                                              .accumulate = write_batch,
                                              .remove = remove_keys,
                                              .clear = clear,
                                              .import = import,
                                              .export = row_store_export,
                                              .index_bytes = index_bytes,
                                              .done = done};

struct status *mutable_table_new(const struct table_options *options, struct table **table)
{
    TRY(row_store_new(&mutable_table_kind, options, sizeof(struct mutable_table), table));
    latch_init(&mutable_of(*table)->door);
    roster_add(*table);
    return NULL;
}
