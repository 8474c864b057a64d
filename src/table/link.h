/* The index of a store, for row_store.c, probes.c and buckets.c alone. */
#pragma once

#include "table/row_store.h"

/* The low bits of a hash choose among this many buckets, so a link need not keep them. */
#define FEWEST_BUCKETS 256

/* Rows are numbered from one here, so that zero ends a chain. The fields are whole bytes, since the
 * hash is read with no lock while the time of use is being written. */
struct link {
    uint32_t next;
    uint16_t hash_low; /* bits 8 to 31 of the key's hash */
    uint8_t hash_high;
    uint8_t used_high; /* 40 bits of the time */
    uint32_t used_low;
};

static inline struct link *link_at(const struct row_store *store, int64_t row)
{
    return (struct link *)store->links.tensor->data + row;
}

static inline uint32_t link_hash(const struct link *link)
{
    return (uint32_t)link->hash_high << 24 | (uint32_t)link->hash_low << 8;
}

static inline bool link_may_be(const struct link *link, uint64_t hash)
{
    return (link_hash(link) ^ (uint32_t)hash) < FEWEST_BUCKETS;
}

/* Threads that share the latch must use atomics on it. */
static inline uint32_t *head_at(const struct row_store *store, int64_t bucket)
{
    return (uint32_t *)store->heads.tensor->data + bucket;
}

static inline int64_t highest_bit(int64_t number)
{
    return INT64_C(1) << (63 - __builtin_clzll((uint64_t)number));
}

/* A bucket that does not exist yet is still a part of the one from which it will be split. */
static inline uint32_t *head_of(const struct row_store *store, uint64_t hash)
{
    int64_t half = highest_bit(store->buckets), bucket = (int64_t)hash & (2 * half - 1);

    return head_at(store, bucket < store->buckets ? bucket : bucket - half);
}

/* probes.c. The first sets the key and its hash; the second gives its row, or NO_ROW. */
void probe_aim(struct probe *probe, const struct tensor *keys, int64_t index);
int64_t probe_search(const struct row_store *store, const struct probe *probe);

/* buckets.c. The heads must have room, and the latch be held exclusively. */
void buckets_resize(struct row_store *store, int64_t count);
