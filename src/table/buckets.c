/* Splitting and merging the buckets of a store. The newest bucket takes from its parent the rows
 * whose hashes have its highest bit. */
#include "table/link.h"

#define GROUP 128

/* Brings the chains of some buckets into the cache, a link of each at a time. It is inlined since
 * GCC drops the call of a function that only prefetches. */
static inline __attribute__((always_inline)) void fetch_chains(const struct row_store *store,
                                                               int64_t first, int64_t count)
{
    uint32_t numbers[GROUP];
    size_t going = 0;

    for (int64_t bucket = first; bucket < first + count; bucket++)
        going += (numbers[going] = *head_at(store, bucket)) != 0;
    for (size_t left; going; going = left) {
        for (size_t i = 0; i < going; i++)
            __builtin_prefetch(link_at(store, numbers[i] - 1));
        left = 0;
        for (size_t i = 0; i < going; i++)
            left += (numbers[left] = link_at(store, numbers[i] - 1)->next) != 0;
    }
}

static void split(struct row_store *store)
{
    int64_t bit = highest_bit(store->buckets), parent = store->buckets - bit;
    uint32_t chains[2] = {0, 0};

    for (uint32_t number = *head_at(store, parent), next; number; number = next) {
        struct link *link = link_at(store, number - 1);
        uint32_t *chain = &chains[(link_hash(link) & bit) != 0];

        next = link->next;
        link->next = *chain;
        *chain = number;
    }
    *head_at(store, parent) = chains[0];
    *head_at(store, store->buckets++) = chains[1];
}

static void merge(struct row_store *store)
{
    int64_t last = --store->buckets;
    uint32_t *parent = head_at(store, last - highest_bit(last)), *end = head_at(store, last);

    while (*end)
        end = &link_at(store, *end - 1)->next;
    *end = *parent;
    *parent = *head_at(store, last);
}

void buckets_resize(struct row_store *store, int64_t count)
{
    while (store->buckets < count) {
        int64_t half = highest_bit(store->buckets), parent = store->buckets - half;
        int64_t group = MIN(MIN(count - store->buckets, half - parent), GROUP);

        fetch_chains(store, parent, group);
        while (group--)
            split(store);
    }
    while (store->buckets > count) {
        int64_t group = MIN(store->buckets - count, GROUP);

        fetch_chains(store, store->buckets - group, group);
        while (group--)
            merge(store);
    }
}
