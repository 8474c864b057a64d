/* Finding the rows of many keys at once, and visiting them under their stripes. */
#include "base/hash.h"
#include "table/link.h"

/* The key is copied first, since it might be a reference variable's, and change. */
void probe_aim(struct probe *probe, const struct tensor *keys, int64_t index)
{
    if (keys->dtype == DT_STRING) {
        probe->key.string = tensor_box(keys, index);
        probe->hash = hash_secretly(string_span(probe->key.string));
    } else if (keys->dtype == DT_INT64) {
        probe->key.int64 = ((const int64_t *)keys->data)[index];
        probe->hash = hash_word_secretly((uint64_t)probe->key.int64);
    } else {
        probe->key.int32 = ((const int32_t *)keys->data)[index];
        probe->hash = hash_word_secretly((uint64_t)probe->key.int32);
    }
}

static int64_t first_row(const struct row_store *store, uint64_t hash)
{
    return (int64_t)__atomic_load_n(head_of(store, hash), __ATOMIC_ACQUIRE) - 1;
}

static int64_t next_row(const struct row_store *store, int64_t row)
{
    return (int64_t)link_at(store, row)->next - 1;
}

static int64_t search_from(const struct row_store *store, const struct probe *probe, int64_t row)
{
    const struct column *keys = &store->table.keys;

    while (row != NO_ROW &&
           !(link_may_be(link_at(store, row), probe->hash) &&
             keys_equal(keys->tensor->dtype, &probe->key, column_row(keys, row), 1)))
        row = next_row(store, row);
    return row;
}

int64_t probe_search(const struct row_store *store, const struct probe *probe)
{
    return search_from(store, probe, first_row(store, probe->hash));
}

int64_t row_store_row(const struct row_store *store, const struct probe *probe)
{
    return probe->row != NO_ROW ? probe->row : probe_search(store, probe);
}

/* Past the first lines of a row, the processor's own prefetcher takes over. It is inlined since
 * GCC drops the call of a function that only prefetches. */
static inline __attribute__((always_inline)) void prefetch_entry(const struct table *table,
                                                                 int64_t row)
{
    const char *value = column_row(&table->values, row);

    __builtin_prefetch(column_row(&table->keys, row));
    __builtin_prefetch(value);
    __builtin_prefetch(value + MIN(table->values.row_bytes, 2 * CACHE_LINE) - 1);
}

/* Follows all chains at once, a link of each at a time, to the first row that may be the key's. */
static void find_candidates(const struct row_store *store, struct probes *probes)
{
    uint16_t pending[PROBES_MAX];
    size_t count = 0;

    for (int64_t i = 0; i < probes->count; i++) {
        int64_t row = probes->at[i].row = first_row(store, probes->at[i].hash);

        __builtin_prefetch(link_at(store, MAX(row, 0)));
        pending[count] = (uint16_t)i;
        count += row != NO_ROW;
    }
    for (size_t left; count; count = left) {
        left = 0;
        for (size_t i = 0; i < count; i++) {
            struct probe *probe = &probes->at[pending[i]];

            if (link_may_be(link_at(store, probe->row), probe->hash)) {
                prefetch_entry(&store->table, probe->row);
            } else if ((probe->row = next_row(store, probe->row)) != NO_ROW) {
                __builtin_prefetch(link_at(store, probe->row));
                pending[left++] = pending[i];
            }
        }
    }
}

static bool aim_next(const struct row_store *store, const struct tensor *keys, int64_t count,
                     struct probes *probes)
{
    probes->first += probes->count;
    probes->count = MIN(count - probes->first, PROBES_MAX);
    for (int64_t i = 0; i < probes->count; i++) {
        probe_aim(&probes->at[i], keys, probes->first + i);
        __builtin_prefetch(head_of(store, probes->at[i].hash));
    }
    return probes->count;
}

bool row_store_locate_next(const struct row_store *store, const struct tensor *keys, int64_t count,
                           struct probes *probes)
{
    if (!aim_next(store, keys, count, probes))
        return false;
    find_candidates(store, probes);
    for (struct probe *probe = probes->at; probe < probes->at + probes->count; probe++)
        probe->row = search_from(store, probe, probe->row);
    return true;
}

/* A stripe that is busy is left for later, and waited for only when the others are done. */
void row_store_visit(struct row_store *store, const struct probes *probes, probe_fn *visit,
                     void *context)
{
    uint16_t order[PROBES_MAX], starts[ROW_STORE_STRIPES + 1] = {0};
    uint32_t waiting = 0;

    for (int64_t i = 0; i < probes->count; i++)
        starts[probes->at[i].hash % ROW_STORE_STRIPES]++;
    for (size_t stripe = 0; stripe < ROW_STORE_STRIPES; stripe++) {
        waiting |= (uint32_t)(starts[stripe] != 0) << stripe;
        starts[stripe + 1] += starts[stripe];
    }
    for (int64_t i = probes->count - 1; i >= 0; i--)
        order[--starts[probes->at[i].hash % ROW_STORE_STRIPES]] = (uint16_t)i;

    for (bool may_wait = false; waiting; may_wait = true) {
        for (uint32_t rest = waiting; rest; rest &= rest - 1) {
            int stripe = __builtin_ctz(rest);
            pthread_mutex_t *lock = &store->stripes[stripe].lock;

            if (may_wait ? pthread_mutex_lock(lock) : pthread_mutex_trylock(lock))
                continue;
            for (size_t i = starts[stripe]; i < starts[stripe + 1]; i++)
                visit(context, &probes->at[order[i]], probes->first + order[i]);
            pthread_mutex_unlock(lock);
            waiting &= ~(UINT32_C(1) << stripe);
        }
    }
}
